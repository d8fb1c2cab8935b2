package runner

import (
	"context"
	"fmt"
	"io/fs"
	"path"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// This file does the write broker's work on the staged changes of a run that had none.

func verbOf(c *staging.Change) policy.Verb {
	if c.After == nil {
		return policy.Delete
	}
	return policy.Write
}

func isLink(v *staging.Version) bool { return v != nil && v.Mode&fs.ModeSymlink != 0 }

// judgeChanges reports the changes that the policy denies. It then skips and reports those that a guarded link
// forbids, and those that need approval and do not get it.
func judgeChanges(ctx context.Context, plan *resolve.Plan, links []protocol.GuardedLink, approvals *approvals, changes []staging.Change, refused func(*protocol.Refused)) {
	for i := range changes {
		if c := &changes[i]; c.Denied {
			refused(&protocol.Refused{Verb: verbOf(c), Path: c.Shown, Reason: c.Skipped})
		}
	}
	r, hasApprover := rules.New(plan.Guards), approvals.approve != nil
	for _, link := range links {
		r.AddLink(r.At(link.Path), link.Target, link.Through)
	}
	answers := map[string]bool{}
	staging.Filter(changes, func(c *staging.Change) *protocol.Refused {
		at := r.At(c.Shown)
		if refusal := checkGuards(at, r.At(path.Dir(c.Shown)).Region(), c); refusal != nil {
			return refusal
		}
		guard := at.Approval(isLink(c.Before) || isLink(c.After))
		if guard == nil {
			return nil
		}
		q := protocol.Question{Verb: verbOf(c), Path: c.Shown}
		if _, answered := answers[q.Path]; !answered && hasApprover {
			answers[q.Path] = approvals.ask(ctx, policy.Access{Verb: q.Verb, Path: plan.Layout.Abbreviate(q.Path)})
		}
		if answers[q.Path] {
			return nil
		}
		return q.Refusal(guard, hasApprover)
	}, refused)
}

func checkGuards(at rules.Position, parent *policy.Region, c *staging.Change) *protocol.Refused {
	switch {
	case c.After == nil:
		return at.CheckRemove(c.Before.Type(), parent)
	case isLink(c.Before):
		if refusal := at.CheckModify(c.Before.Type()); refusal != nil {
			return refusal
		}
	}
	return at.CheckCreate(c.After.Type())
}

// warnOfUnapplied stands in for the summary of a review, in a run that did not ask for one.
func warnOfUnapplied(events *eventLog, changes []Change) {
	for _, change := range changes {
		if change.Kept != "" {
			events.warn(fmt.Sprintf("%s was not written (%s); the workload's version is in %s", change.Path, change.Skipped, change.Kept))
		} else if !change.Applied {
			events.warn(fmt.Sprintf("%s was not %s (%s)", change.Path, change.Kind, change.Skipped))
		}
	}
}
