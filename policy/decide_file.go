package policy

import (
	"fmt"
	"path"
	"slices"
)

func (d *Decider) decideFile(p Path, right Rights) Decision {
	tree := d.tree()
	abs := tree.layout.Resolve(p)
	c := tree.At(abs)
	if d.hiddenProgram(abs, c.region) {
		return deniedBy(CausePrograms, "programs", d.policy.programsOrigin(), LayerMounts)
	}
	decision := c.decide(abs, right)
	decision.Private = c.region.Backing != BackedByHost && c.region.Backing != BackedByNothing
	return decision
}

func (c Cursor) decide(abs string, right Rights) Decision {
	region, granted := c.region, c.region.Rights.Has(right)
	if guard := c.blockedBy(right); guard != nil {
		decision := guard.decision()
		if granted && guard.Kind == PathGit && c.git.dependsOnContent(right) {
			decision.Cause, decision.Reason = CausePathGitContent, decision.Reason+", unless the broker finds the new content harmless"
		}
		switch {
		case !granted:
		case right == MayWrite || right == MayDelete:
			decision.Layers = append(decision.Layers, LayerBroker)
		default:
			decision.Guarded, decision.Layers = true, append(decision.Layers, LayerWatcher)
		}
		return decision
	}
	if !granted {
		return region.ungrantedDecision(right)
	}
	if c.blocks(right) {
		return c.exact.pin.decision(abs)
	}
	if c.asks(right) {
		rule := c.approval.Rule()
		return Decision{
			Effect: Ask, Cause: CauseApproval, Rule: rule, Reason: rule + " asks for approval",
			Origin: c.approval.Origin, Layers: []Layer{LayerMounts, LayerBroker},
		}
	}
	grant := region.grantOf(right)
	return allowedBy(grant.Rule(), grant.Origin, LayerMounts, LayerLandlock)
}

// overridesGrant reports whether a guard or a pin denies what a grant would allow.
func (d Decision) overridesGrant() bool {
	return d.Guarded || d.Effect == Deny && slices.Contains(d.Layers, LayerBroker)
}

func (g *Guard) decision() Decision {
	cause := CausePathDeny
	switch {
	case g.Why != "":
		cause = CauseImplicitGuard
	case g.Kind == PathProtect:
		cause = CausePathProtect
	case g.Kind == PathBlank:
		cause = CausePathBlank
	case g.Kind == PathGit:
		cause = CausePathGit
	}
	decision := deniedBy(cause, g.Rule(), g.Origin, LayerMounts)
	decision.DeniedBy = g.entry()
	return decision
}

// entry returns the guard's entry in the paths block. It is zero for an implicit guard.
func (g *Guard) entry() Entry {
	if g.Why != "" {
		return Entry{}
	}
	return Entry{List: "paths." + string(g.Kind), Value: string(g.Path)}
}

func (r *Region) ungrantedDecision(right Rights) Decision {
	switch {
	case right == MayDelete && r.DeleteWithheldFor != nil:
		return ungranted(fmt.Sprintf("it shares a directory with %s, which may not be deleted", r.DeleteWithheldFor.Path), LayerLandlock)
	case right == MayDelete && r.Rights.Has(MayWrite):
		return ungranted("capabilities lacks file_delete", LayerLandlock)
	case right == MayRead:
		return ungranted("no path grant covers it", LayerMounts, LayerLandlock)
	case right == MayExecute && r.Private():
		return ungranted("scratch and state cannot be executed when programs is set", LayerMounts, LayerLandlock)
	case right == MayExecute:
		return ungranted("no paths.execute entry covers it", LayerMounts, LayerLandlock)
	}
	return ungranted("no paths.write entry covers it", LayerMounts, LayerLandlock)
}

func (p *pin) rule() string {
	switch {
	case p.guard != nil:
		return p.guard.Rule()
	case p.grant != nil:
		return p.grant.Rule()
	}
	// This becomes part of Change.Text, which stored waivers match, so it keeps the word "folder".
	return "the place of the workspace or the home folder"
}

func (p *pin) decision(abs string) Decision {
	rule := p.rule()
	decision := deniedBy(CausePinned, rule, Origin{}, LayerMounts, LayerBroker)
	if p.guard != nil {
		decision.Origin, decision.DeniedBy = p.guard.Origin, p.guard.entry()
	} else if p.grant != nil {
		decision.Origin = p.grant.Origin
	}
	decision.Reason = fmt.Sprintf("moving %s would bypass %s", path.Base(abs), rule)
	return decision
}

// decideSocket decides a connection to a Unix socket of the host. A socket that the
// sandbox itself listens on is always reachable.
func (d *Decider) decideSocket(p Path) Decision {
	abs := d.tree().layout.Resolve(p)
	c := d.tree().At(abs)
	if c.guard.Denies() {
		return c.decide(abs, MayRead)
	}
	if grant := c.region.grantOf(MayConnect); grant != nil && d.tree().layout.Resolve(grant.Path) == abs {
		return allowedBy(grant.Rule(), grant.Origin, LayerMounts, LayerLandlock)
	}
	decision := ungranted("network.sockets does not name it", LayerMounts, LayerLandlock)
	// Before Landlock ABI 9 a socket inside a grant can only be masked.
	if c.region.Backing == BackedByHost {
		decision.Guarded, decision.Layers = true, []Layer{LayerLandlock, LayerWatcher}
	}
	return decision
}
