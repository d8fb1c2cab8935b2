// Package live replays accesses in real sandboxes, and compares what the kernel does
// with what [policy.Decider.Decide] says.
package live

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// Init must be called before the program does anything else. It does not return in the
// process of a stand-in machine.
func Init() { testbed.Init() }

// Trial is a policy and the accesses to try under it.
type Trial struct {
	Policy   *policy.Policy
	Layout   policy.Layout
	Accesses []policy.Access
	// Addresses says where names lead. Any other leads to a public address.
	Addresses map[policy.Host]netip.Addr

	// tamper stands for a faulty generator, in the tests that one is caught.
	tamper func(*bundle.Bundle)
}

// Verdict is how a replay came out.
type Verdict string

// The verdicts. Failed is a probe that should have been possible.
const (
	Agreed      Verdict = "agreed"
	Disagreed   Verdict = "disagreed"
	NotReplayed Verdict = "not replayed"
	Failed      Verdict = "failed"
)

// Outcome is the replay of one access.
type Outcome struct {
	Access  policy.Access
	Verdict Verdict
	Said    policy.Decision
	// Did is the kernel's answer, if there is one.
	Did policy.Effect
	// Detail is the evidence, or why there is none.
	Detail string
}

// replay is a trial in progress.
type replay struct {
	Trial
	decider  *policy.Decider
	outcomes []Outcome
	// base holds the stand-ins that the policy itself calls for.
	base *round
}

// Replay returns an outcome for each access, in order. The error is a [testbed.Refusal] if
// the runner will not start the policy.
func Replay(ctx context.Context, trial Trial) ([]Outcome, error) {
	r := &replay{Trial: trial, decider: trial.Policy.Decider(trial.Layout), outcomes: make([]Outcome, len(trial.Accesses))}
	job, err := r.baseJob()
	if err != nil {
		return nil, err
	}
	for _, round := range r.plan(job) {
		answers, err := testbed.Run(ctx, round.complete(job))
		if err != nil {
			return nil, err
		} else if len(answers) != len(round.steps) {
			return nil, errors.New("the stand-in machine left probes unanswered")
		}
		for i, step := range round.steps {
			if step.outcome.judge(answers[i]); step.outcome.Verdict == Disagreed && r.holdsGuarded(round, step) {
				step.outcome.judge(testbed.Answer{Detail: "the directory holds a guarded file, which keeps it in place"})
			}
		}
	}
	return r.outcomes, nil
}

// plan shares the accesses out among as few sandboxes as their stand-ins allow. A path
// cannot be a file for one access and a directory for another.
func (r *replay) plan(job testbed.Job) (rounds []*round) {
	r.base = r.baseRound(job)
	for i, access := range r.Accesses {
		outcome := &r.outcomes[i]
		outcome.Access, outcome.Said = access, r.decide(access)
		next, why := r.step(outcome)
		if why == "" && !r.base.fits(next.place) {
			why = "its path cannot be of the kind that it needs, since the policy or the system has another use for it"
		}
		if why != "" {
			outcome.Verdict, outcome.Detail = NotReplayed, why
			continue
		}
		n := 0
		for n < len(rounds) && !rounds[n].fits(next.place) {
			n++
		}
		if n == len(rounds) {
			rounds = append(rounds, r.base.clone())
		}
		rounds[n].add(next)
	}
	return rounds
}

// holdsGuarded reports whether a step may delete a directory, but not all that is in it.
func (r *replay) holdsGuarded(in *round, s step) bool {
	if s.probe.Access.Verb != policy.Delete || s.outcome.Said.Effect != policy.Allow {
		return false
	}
	for name := range in.standIns {
		if policy.Within(name, s.place.path) && r.decider.Tree().At(name).Guard() != nil {
			return true
		}
	}
	// A probe that writes to a directory leaves a file of its own there.
	return slices.ContainsFunc(in.steps, func(other step) bool {
		return other.probe.Access.Verb == policy.Write && policy.Within(other.place.path, s.place.path) &&
			in.standIns[other.place.path] == testbed.Dir && r.decider.Tree().At(other.place.path).Child(testbed.NewName).Guard() != nil
	})
}

func (o *Outcome) judge(answer testbed.Answer) {
	o.Did, o.Detail = answer.Effect, answer.Detail
	switch {
	case answer.Fault:
		o.Verdict = Failed
	case answer.Effect == "":
		o.Verdict = NotReplayed
	case answer.Outside && o.Said.Private:
		o.Verdict, o.Detail = Disagreed, o.Detail+", on the host's file and not one of the sandbox's own"
	case answer.Effect != o.Said.Effect:
		o.Verdict = Disagreed
	default:
		o.Verdict = Agreed
	}
}
