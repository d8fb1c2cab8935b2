package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Check replays the claims of each policy and the witnesses of its blast radius, on the
// layout that lint assumes. It writes a line for each policy and for each access that did
// not agree, then the totals. It reports whether there was no disagreement.
func Check(ctx context.Context, w io.Writer, files []*lang.File) (agreed bool, err error) {
	total := tally{}
	for _, file := range files {
		for _, p := range file.Policies {
			name := file.Path + ":" + p.Name
			outcomes, failure := replayPolicy(ctx, p, file.Path)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("cannot replay %s: %w", name, failure))
				continue
			}
			report(w, name, outcomes)
			total.add(outcomes)
		}
	}
	fmt.Fprintln(w, "live: "+total.String())
	if total[Failed] > 0 {
		err = errors.Join(err, errors.New("some probes failed, so they prove nothing"))
	}
	return total[Disagreed] == 0, err
}

func replayPolicy(ctx context.Context, p *policy.Policy, file string) ([]Outcome, error) {
	if p.Isolation == policy.Wasm {
		return nil, errors.New(`a replay runs a program, and isolation = "wasm" runs only modules; test it without --live`)
	}
	return Replay(ctx, Trial{Policy: p, Layout: policy.AssumedLayout(), Accesses: sample(p, file)})
}

// sample lists a policy's claims, and the witness of each line of its blast radius.
func sample(p *policy.Policy, file string) (accesses []policy.Access) {
	seen := map[policy.Access]bool{{}: true}
	add := func(a policy.Access) {
		if !seen[a] {
			seen[a], accesses = true, append(accesses, a)
		}
	}
	for _, test := range p.Tests {
		for _, claim := range test.Claims {
			add(claim.Access)
		}
	}
	radius := lint.Check([]lint.Subject{{Policy: p, File: file}}, lint.Options{})[0].Radius
	for _, statement := range slices.Concat(radius.Can, radius.Guarded, radius.Cannot, radius.Chains) {
		add(statement.Witness)
	}
	return accesses
}

func report(w io.Writer, name string, outcomes []Outcome) {
	line := func(format string, args ...any) { fmt.Fprintln(w, plain.Line(fmt.Sprintf(format, args...))) }
	counts, verdict := tally{}, "ok  "
	if counts.add(outcomes); counts[Disagreed]+counts[Failed] > 0 {
		verdict = "FAIL"
	}
	line("%s  %s  live: %s", verdict, name, counts)
	for _, o := range outcomes {
		if o.Verdict != Agreed {
			line("      %s", o)
		}
	}
}

// String describes the outcome in one line.
func (o Outcome) String() string {
	if o.Observed == "" {
		return fmt.Sprintf("%s: %s: %s", o.Access, o.Verdict, o.Detail)
	}
	return fmt.Sprintf("%s: the policy says %s (%s), the sandbox %s (%s)", o.Access, o.Decision.Effect, o.Decision.Reason, o.Observed, o.Detail)
}

// tally counts outcomes by verdict.
type tally map[Verdict]int

func (t tally) add(outcomes []Outcome) {
	for _, o := range outcomes {
		t[o.Verdict]++
	}
}

func (t tally) String() string {
	text := fmt.Sprintf("%d %s, %d %s", t[Agreed], Agreed, t[Disagreed], Disagreed)
	for _, verdict := range []Verdict{NotReplayed, Failed} {
		if t[verdict] > 0 {
			text += fmt.Sprintf(", %d %s", t[verdict], verdict)
		}
	}
	return text
}
