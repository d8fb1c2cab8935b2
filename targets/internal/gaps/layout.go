package gaps

import (
	"fmt"
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// NewForHost returns the recorder for an export that contains host paths. It never guesses the
// layout: with a wrong home directory, a deny on ~/.ssh would miss the real one.
func NewForHost(p *policy.Policy, o export.Options) (*Recorder, error) {
	layout := policy.AssumedLayout()
	hosted := slices.DeleteFunc(p.Grants(), func(g policy.Grant) bool { return g.System || g.Backing != policy.BackedByHost })
	if o.Workspace == "" && o.Home == "" && len(hosted) == 0 {
		return New(p, layout), nil
	}
	if o.Workspace == "" || o.Home == "" {
		return nil, export.ErrNoLayout
	}
	for _, dir := range []string{o.Workspace, o.Home} {
		if !path.IsAbs(dir) || path.Clean(dir) != dir || dir == "/" {
			return nil, fmt.Errorf("%q cannot be the workspace or the home directory; use a clean absolute path other than /", dir)
		}
	}
	assumed := layout
	layout.Workspace, layout.Home = assumed.Resolve(policy.Path(o.Workspace)), assumed.Resolve(policy.Path(o.Home))
	for _, g := range hosted {
		if policy.Within(layout.Home, layout.Resolve(g.Path)) && !policy.Within(assumed.Home, assumed.Resolve(g.Path)) {
			return nil, fmt.Errorf("%s would cover the whole home directory (%s); use a project's directory as the workspace", g.Rule(), layout.Home)
		}
	}
	rec := New(p, layout)
	rec.Note("./ is %s and ~/ is %s; neither path may contain a symbolic link, and other locations need a new export", layout.Workspace, layout.Home)
	return rec, rec.checkTests(p.Decider(assumed))
}

// checkTests refuses a layout that makes one of the policy's deny claims false.
func (rec *Recorder) checkTests(assumed *policy.Decider) error {
	for _, test := range rec.Policy.Tests {
		for _, claim := range test.Claims {
			if decision := rec.Decider.Decide(claim.Access); claim.Want == policy.Deny && decision.ReachesHost() && !assumed.Decide(claim.Access).ReachesHost() {
				return fmt.Errorf("test %q (%s) says that %q is denied, but with the workspace at %s %s; change the policy or the workspace",
					test.Name, claim.Origin, claim.Access, rec.Layout.Workspace, decision.Reason)
			}
		}
	}
	return nil
}
