// Package sequences runs random sequences of system calls in real sandboxes, and checks what
// they did to the host's files.
package sequences

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var (
	stepCount = flag.Int("steps", 8000, "the number of steps against the guards, for each user")
	compared  = flag.Int("compared", 8000, "the number of steps to compare inside and outside, for each user; the tests with signals take a quarter of it")
	thinning  = flag.Int("thin", 1, "draw races and the host's edits, which cost the most, this many times less often")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	without   = flag.String("without", "", "steps to leave out, separated by commas")
	failures  = flag.Int("failures", 1, "stop after this many sequences have failed")
	shortenIn = flag.Duration("shorten", 30*time.Second, "how long to spend on shortening a sequence that failed")
)

// searchLimit is the most steps that are spent on looking for one outcome or failure.
const searchLimit = 50_000

func TestMain(m *testing.M) { lab.Main(m) }

// subject is something that sequences are tried on.
type subject struct {
	generator
	// try runs a sequence on a new tree. It counts each step that it has taken.
	try func(sequence, *tally) error
}

// eachUser runs a test as root and as an ordinary user.
func eachUser(t *testing.T, test func(*testing.T, *lab.Box)) {
	needRoot(t)
	lab.EachUser(t, test)
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "this test needs root, to inspect files of any mode")
	}
}

// check tries sequences for some steps, and reports the shortest form of each that fails. It goes on
// for a while if a required outcome has not occurred yet, since some depend on who wins a race.
func (s subject) check(t *testing.T, steps int, required ...requirement) {
	counts, began, failed := newTally(), time.Now(), 0
	if *without != "" {
		required = nil
	}
	unfinished := func() bool {
		return counts.steps < steps || counts.steps < searchLimit && counts.lacks(required) != nil
	}
	for seed := *firstSeed; unfinished() && failed < *failures; seed++ {
		drawn, before := s.draw(seed), counts.steps
		if err := s.try(drawn, counts); err != nil {
			failed++
			drawn.steps = drawn.steps[:min(len(drawn.steps), counts.steps-before+1)]
			drawn, err = s.shorten(drawn, err)
			var text strings.Builder
			for _, step := range drawn.steps {
				fmt.Fprintf(&text, "\n%v", step)
			}
			t.Errorf("seed %d, policy %q: %v, in:%s", seed, drawn.variant.name, err, &text)
		}
	}
	t.Logf("%d steps in %v:\n%v", counts.steps, time.Since(began).Round(100*time.Millisecond), counts)
	if err := counts.lacks(required); err != nil && failed == 0 {
		t.Error(err)
	}
}

// firstFailure returns the failure that sequences find within searchLimit steps, if any, and the steps that it took.
// A run that breaks shows no broken promise, so the search goes on, until that has happened a few times.
func (s subject) firstFailure() (steps int, failure error) {
	counts := newTally()
	for seed, broken := *firstSeed, 0; counts.steps < searchLimit && broken < 10; seed++ {
		if failure = s.try(s.draw(seed), counts); errors.Is(failure, errRunFailed) {
			broken++
		} else if failure != nil {
			break
		}
	}
	return counts.steps, failure
}

// shorten removes steps for as long as the sequence still fails, and returns the last failure.
func (s subject) shorten(failing sequence, failure error) (sequence, error) {
	deadline := time.Now().Add(*shortenIn)
	for size := len(failing.steps); size > 1; {
		size = (min(size, len(failing.steps)) + 1) / 2
		for start := 0; start < len(failing.steps) && time.Now().Before(deadline); {
			shorter := failing
			shorter.steps = slices.Delete(slices.Clone(failing.steps), start, min(start+size, len(failing.steps)))
			if err := s.try(shorter, newTally()); err != nil {
				failing, failure = shorter, err
			} else {
				start += size
			}
		}
	}
	return failing, failure
}
