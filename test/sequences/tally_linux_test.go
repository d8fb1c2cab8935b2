package sequences

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// The outcomes other than errnos.
const (
	succeeded = "ok"
	// skipped is a host's edit that a link or a directory was in the way of.
	skipped = "skipped"
	// mixed is a race that changed the call's errno.
	mixed = "mixed"
)

// tally counts the steps that were taken, by kind and outcome.
type tally struct {
	steps    int
	outcomes map[string]map[string]int
}

func newTally() *tally { return &tally{outcomes: map[string]map[string]int{}} }

// note counts something that is no step of its own.
func (t *tally) note(kind, outcome string) {
	if t.outcomes[kind] == nil {
		t.outcomes[kind] = map[string]int{}
	}
	t.outcomes[kind][outcome]++
}

func (t *tally) add(step call.Call, result call.Result) {
	t.steps++
	switch {
	case step.Race == "":
		t.note(step.Op, cmp.Or(result.Errno, succeeded))
	case result.Mixed:
		t.note(raceKind(step.Race), mixed)
	default:
		t.note(raceKind(step.Race), "steady")
	}
}

func raceKind(race call.Race) string { return string(race) + "-race" }

func (t *tally) String() string {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(t.outcomes)) {
		counts, line := t.outcomes[kind], fmt.Sprintf("%-15s", kind)
		byCount := func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }
		for _, outcome := range slices.SortedFunc(maps.Keys(counts), byCount) {
			line += fmt.Sprintf(" %s=%d", outcome, counts[outcome])
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// requirement is an outcome that some kinds of step must have. Sequences that stop reaching a case
// would otherwise still pass.
type requirement struct {
	outcome string
	kinds   []string
}

// rarest is the number of steps in which each required outcome must occur once, on average.
const rarest = 20_000

// lacks returns an error that names the required outcomes which have never or hardly ever occurred.
func (t *tally) lacks(required []requirement) (err error) {
	for _, r := range required {
		for _, kind := range slices.Compact(slices.Sorted(slices.Values(r.kinds))) {
			if got, want := t.outcomes[kind][r.outcome], max(t.steps/rarest / *thinning, 1); got < want {
				err = errors.Join(err, fmt.Errorf("%s had the outcome %s %d times in %d steps; want at least %d", kind, r.outcome, got, t.steps, want))
			}
		}
	}
	return err
}
