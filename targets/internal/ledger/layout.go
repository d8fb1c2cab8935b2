package ledger

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// OnHost opens the account of an export that names the host's files. The layout
// is never guessed: a wrong home directory would put ~/.ssh beyond its deny.
func OnHost(p *policy.Policy, o export.Options) (*Ledger, error) {
	layout := policy.AssumedLayout()
	hosted := slices.DeleteFunc(p.Grants(), func(g policy.Grant) bool { return g.System || g.Backing != policy.BackedByHost })
	if o.Workspace == "" && o.Home == "" && len(hosted) == 0 {
		return New(p, layout), nil
	}
	if o.Workspace == "" || o.Home == "" {
		return nil, errors.New("this export holds absolute paths; say where ./ and ~/ lie on the machine that will run it, as in --workspace . --home ~")
	}
	for _, directory := range []string{o.Workspace, o.Home} {
		if !path.IsAbs(directory) || path.Clean(directory) != directory || directory == "/" {
			return nil, fmt.Errorf("%q cannot be the workspace or the home directory; give a clean absolute path other than /", directory)
		}
	}
	assumed := layout
	layout.Workspace, layout.Home = assumed.Resolve(policy.Path(o.Workspace)), assumed.Resolve(policy.Path(o.Home))
	for _, g := range hosted {
		if policy.Within(layout.Home, layout.Resolve(g.Path)) && !policy.Within(assumed.Home, assumed.Resolve(g.Path)) {
			return nil, fmt.Errorf("%s would cover the whole home directory (%s); name a project's directory with --workspace", g.Rule(), layout.Home)
		}
	}
	l := New(p, layout)
	l.Note("./ is %s and ~/ is %s; export again for any other place, and name both without links", layout.Workspace, layout.Home)
	return l, l.checkTests(p.Decider(assumed))
}

// checkTests refuses a layout that makes one of the policy's deny claims false.
func (l *Ledger) checkTests(assumed *policy.Decider) error {
	for _, test := range l.Policy.Tests {
		for _, claim := range test.Claims {
			if decision := l.Decider.Decide(claim.Access); claim.Want == policy.Deny && decision.ReachesHost() && !assumed.Decide(claim.Access).ReachesHost() {
				return fmt.Errorf("test %q (%s) says that %q is denied, but with the workspace at %s %s; change the policy or the workspace",
					test.Name, claim.Origin, claim.Access, l.Layout.Workspace, decision.Reason)
			}
		}
	}
	return nil
}
