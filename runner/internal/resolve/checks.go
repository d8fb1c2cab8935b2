package resolve

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/policy"
)

// This file refuses the layouts on which a policy would mean something else than lint said.

// checkWorkspaceReachable refuses a workspace that a mask would cover.
func (p *planner) checkWorkspaceReachable() error {
	if above := p.Tree.At(parentOf(p.Layout.Workspace)); denied(above) && above.Region().Backing != policy.BackedByNothing {
		return optionerr.Wrap(fmt.Errorf("%s hides a directory above the workspace %s; narrow that entry, or choose another workspace",
			above.Guard().Rule(), p.Layout.Workspace), optionerr.Workspace)
	}
	return nil
}

// checkHome refuses a grant that covers the home directory here, and does not in the
// layout that lint assumes.
func (p *planner) checkHome() error {
	if p.request.AllowHome {
		return nil
	}
	assumed := policy.AssumedLayout()
	i := slices.IndexFunc(p.grants, func(g policy.Grant) bool {
		return g.Backing == policy.BackedByHost && !g.System &&
			policy.Within(p.Layout.Home, p.Layout.Resolve(g.Path)) && !policy.Within(assumed.Home, assumed.Resolve(g.Path))
	})
	if i < 0 {
		return nil
	}
	return optionerr.Wrap(fmt.Errorf("%s covers the whole home directory (%s) here; choose a project's directory as the workspace, or allow this explicitly",
		resolvedGrant{Grant: p.grants[i]}, p.Layout.Home), optionerr.Workspace, optionerr.AllowHome)
}

// checkTests refuses a layout in which one of the policy's deny claims is false.
func (p *planner) checkTests() error {
	source := p.request.Manifest.Policy
	assumed := source.Decider(policy.AssumedLayout())
	for _, test := range source.Tests {
		for _, claim := range test.Claims {
			if claim.Want != policy.Deny || claim.Access.Path == "" || p.gitGuardsTarget(claim.Access) {
				continue
			}
			decision := p.Decider.Decide(claim.Access)
			// A path that ends up in scratch, as it does with a workspace in /tmp, is not the host's.
			if decision.Effect == policy.Deny || decision.Private && assumed.Decide(claim.Access).Effect == policy.Deny {
				decision = p.decideAtTarget(claim.Access)
			}
			if decision.Effect != policy.Deny {
				return fmt.Errorf("test %q (%s) says that %q is denied, but with the workspace at %s %s; change the policy or the workspace",
					test.Name, claim.Origin, claim.Access, p.Layout.Workspace, decision.Reason)
			}
		}
	}
	return nil
}

// decideAtTarget decides an access at the place that the host's links lead it to.
func (p *planner) decideAtTarget(a policy.Access) policy.Decision {
	abs := p.Layout.Resolve(a.Path)
	at := p.host.Resolve(abs)
	// A guard on a link covers its target.
	if at.Path != abs && a.Verb != policy.Delete && p.Tree.At(abs).Guard() == nil {
		a.Path = policy.Path(at.Path)
		if decision := p.Decider.Decide(a); decision.ReachesHost() && at.Path != "/dev/null" {
			return decision
		}
	}
	return policy.Decision{Effect: policy.Deny}
}
