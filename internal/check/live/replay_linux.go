// Package live replays accesses in real sandboxes, and compares what the kernel does with
// what [policy.Decider.Decide] returns.
package live

import (
	"context"
	"errors"
	"net/netip"
	"path"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// Init must be called before the program does anything else. In a testbed process it does
// not return.
func Init() { testbed.Init() }

// Trial is a policy and the accesses to try under it.
type Trial struct {
	Policy   *policy.Policy
	Layout   policy.Layout
	Accesses []policy.Access
	// Addresses maps host names to addresses. Any other name resolves to a public address.
	Addresses map[policy.Host]netip.Addr

	// tamper simulates a faulty generator, for the tests that such a fault is detected.
	tamper func(*bundle.Bundle)
	// way is set by the tests of sessions and microVMs. The latter also need more of the host's files.
	way       testbed.Way
	hostFiles map[string]string
}

// Verdict is the result of comparing the kernel with the policy for one access.
type Verdict string

// These are the verdicts. Failed means that a probe should have been possible, but was not.
const (
	Agreed      Verdict = "agreed"
	Disagreed   Verdict = "disagreed"
	NotReplayed Verdict = "not replayed"
	Failed      Verdict = "failed"
)

// Outcome is the replay of one access.
type Outcome struct {
	Access   policy.Access
	Verdict  Verdict
	Decision policy.Decision
	// Observed is what the kernel did. It is empty if no probe was made.
	Observed policy.Effect
	// Detail is the evidence, or the reason why there is none.
	Detail string
}

// replay is a trial in progress.
type replay struct {
	Trial
	decider  *policy.Decider
	outcomes []Outcome
	// base has the fixtures that the policy itself needs.
	base *batch
}

// Replay returns an outcome for each access, in order. The error is a [testbed.Refusal] if
// the runner refuses to start the policy.
func Replay(ctx context.Context, trial Trial) ([]Outcome, error) {
	r := &replay{Trial: trial, decider: trial.Policy.Decider(trial.Layout), outcomes: make([]Outcome, len(trial.Accesses))}
	job, err := r.baseJob()
	if err != nil {
		return nil, err
	}
	for _, batch := range r.plan(job) {
		results, err := testbed.Run(ctx, batch.complete(job))
		if err != nil {
			return nil, err
		} else if len(results) != len(batch.steps) {
			return nil, errors.New("the testbed did not return a result for every probe")
		}
		for i, step := range batch.steps {
			if step.outcome.compare(results[i]); step.outcome.Verdict == Disagreed && r.containsGuarded(batch, step) {
				step.outcome.compare(testbed.Result{Detail: "the directory contains a guarded file, which prevents its deletion"})
			} else if step.outcome.Verdict == Disagreed && r.guardsNewName(batch, step) {
				step.outcome.compare(testbed.Result{Detail: "a guard or an approve entry covers the file that the probe would create in the directory"})
			}
		}
	}
	return r.outcomes, r.replaySyscallsWithoutBroker(ctx)
}

// replaySyscallsWithoutBroker tries the system calls that were not replayed again, under the policy
// without its paths. The prober needs a seccomp listener, and a process can have only one, which
// the write broker takes. Paths have no effect on the filter.
func (r *replay) replaySyscallsWithoutBroker(ctx context.Context) error {
	pathless, trial := *r.Policy, r.Trial
	pathless.Paths, trial.Policy, trial.Accesses = nil, &pathless, nil
	var pending []*Outcome
	for i, o := range r.outcomes {
		if o.Access.Verb == policy.Syscall && o.Verdict == NotReplayed {
			pending, trial.Accesses = append(pending, &r.outcomes[i]), append(trial.Accesses, o.Access)
		}
	}
	if pending == nil || len(r.Policy.Paths) == 0 {
		return nil
	}
	outcomes, err := Replay(ctx, trial)
	if _, refused := errors.AsType[testbed.Refusal](err); refused {
		return nil // The calls stay listed as not replayed, with their reason.
	}
	for i, outcome := range outcomes {
		*pending[i] = outcome
	}
	return err
}

// plan distributes the accesses over as few sandboxes as their fixtures allow. In one
// sandbox, a path cannot be a file for one access and a directory for another.
func (r *replay) plan(job testbed.Job) (batches []*batch) {
	r.base = r.baseBatch(job)
	for i, access := range r.Accesses {
		outcome := &r.outcomes[i]
		outcome.Access, outcome.Decision = access, r.decide(access)
		next, why := r.step(outcome)
		if why == "" && !r.base.fits(next.fixture) {
			why = "the policy or the system needs a different type of file at its path"
		}
		if why != "" {
			outcome.Verdict, outcome.Detail = NotReplayed, why
			continue
		}
		n := 0
		for n < len(batches) && !batches[n].fits(next.fixture) {
			n++
		}
		if n == len(batches) {
			batches = append(batches, r.base.clone())
		}
		batches[n].add(next)
	}
	return batches
}

// guardsNewName reports whether a step may write to a directory, but not simply create the probe's file there.
func (r *replay) guardsNewName(in *batch, s step) bool {
	abs := s.fixture.path
	inner := r.decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(path.Join(abs, testbed.NewName))})
	return s.probe.Access.Verb == policy.Write && s.outcome.Decision.Effect != policy.Deny &&
		(in.fixtures[abs] == testbed.Dir || r.containsMount(abs)) && inner.Effect != s.outcome.Decision.Effect
}

// containsGuarded reports whether a step may delete a directory, but not everything in it.
func (r *replay) containsGuarded(in *batch, s step) bool {
	if s.probe.Access.Verb != policy.Delete || s.outcome.Decision.Effect == policy.Deny {
		return false
	}
	for name := range in.fixtures {
		if policy.Within(name, s.fixture.path) && r.decider.Tree().At(name).Guard() != nil {
			return true
		}
	}
	// A probe that writes to a directory leaves a file of its own there.
	return slices.ContainsFunc(in.steps, func(other step) bool {
		return other.probe.Access.Verb == policy.Write && policy.Within(other.fixture.path, s.fixture.path) &&
			in.fixtures[other.fixture.path] == testbed.Dir && r.decider.Tree().At(other.fixture.path).Child(testbed.NewName).Guard() != nil
	})
}

func (o *Outcome) compare(result testbed.Result) {
	o.Observed, o.Detail = result.Effect, result.Detail
	switch {
	case result.Fault:
		o.Verdict = Failed
	case result.Effect == "":
		o.Verdict = NotReplayed
	case result.ReachedHost && o.Decision.Private:
		o.Verdict, o.Detail = Disagreed, o.Detail+", on the host's file instead of the sandbox's private one"
	case result.Effect != o.Decision.Effect:
		o.Verdict = Disagreed
	default:
		o.Verdict = Agreed
	}
}
