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

// judgeChanges asks about the changes that need approval, and skips those that do not get it. It reports
// them, and the changes that the policy denies.
func judgeChanges(ctx context.Context, plan *resolve.Plan, approvals *approvals, changes []staging.Change, refused func(*protocol.Refused)) {
	r, hasApprover := rules.New(plan.Guards), approvals.approve != nil
	answers := map[string]bool{}
	// missing holds the directories that are not created, and staying those that are not emptied, with the reason.
	missing, staying := map[string]string{}, map[string]string{}
	for i := range changes {
		c := &changes[i]
		q := protocol.Question{Verb: verbOf(c), Path: c.Shown}
		guard := r.At(c.Shown).Approval(isLink(c.Before) || isLink(c.After))
		switch parent := path.Dir(c.Shown); {
		case c.Skipped != "":
			if plan.Decider.Decide(policy.Access{Verb: q.Verb, Path: policy.Path(q.Path)}).Effect == policy.Deny {
				refused(&protocol.Refused{Verb: q.Verb, Path: q.Path, Reason: c.Skipped})
			}
			continue
		case missing[parent] != "":
			c.Skipped = missing[parent]
		case staying[c.Shown] != "":
			c.Skipped = staying[c.Shown]
		case guard != nil:
			if _, answered := answers[q.Path]; !answered && hasApprover {
				answers[q.Path] = approvals.ask(ctx, policy.Access{Verb: q.Verb, Path: plan.Layout.Abbreviate(q.Path)})
			}
			if !answers[q.Path] {
				refusal := q.Refusal(guard, hasApprover)
				c.Skipped = refusal.Reason
				refused(refusal)
			}
		}
		if c.After == nil && c.Skipped != "" {
			staying[c.Shown], staying[path.Dir(c.Shown)] = c.Skipped, c.Skipped
		} else if c.Before == nil && c.Skipped != "" {
			missing[c.Shown] = c.Skipped
		}
	}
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
