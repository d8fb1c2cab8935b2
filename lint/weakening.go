package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// A change can weaken a policy without gaining an access, so a comparison does not list these.

// weakenings returns what the base had that hardened the policy or kept it checked, and that is gone.
func (a *analysis) weakenings() []violation {
	base := a.Base.Policy
	if base == nil {
		return nil
	}
	violations := slices.Concat(removedVariables(base, a.policy), removedClaims(base, a.policy), prolongedWaivers(base, a.policy))
	seen := map[string]bool{}
	return slices.DeleteFunc(violations, func(v violation) bool {
		repeated := seen[v.match]
		seen[v.match] = true
		return repeated
	})
}

// weakening describes one with a phrase that follows "the policy". Waivers match that phrase.
func weakening(phrase string, origin policy.Origin) violation {
	return violation{cause: cause{phrase, origin}, message: "the policy " + phrase, match: phrase}
}

// removedVariables leaves out a changed value, which is a gain. A preset's variables count as one.
func removedVariables(base, p *policy.Policy) (violations []violation) {
	kept := map[string]bool{}
	for _, set := range p.Env.Set {
		kept[set.Name] = true
	}
	for _, set := range base.Env.Set {
		switch {
		case kept[set.Name]:
		case set.Origin.FromPreset():
			violations = append(violations, weakening("no longer sets the variables of "+set.Origin.File, policy.Origin{}))
		default:
			violations = append(violations, weakening("no longer sets "+set.Name, policy.Origin{}))
		}
	}
	return violations
}

func removedClaims(base, p *policy.Policy) (violations []violation) {
	kept := map[policy.Access]bool{}
	for _, test := range p.Tests {
		for _, claim := range test.Claims {
			kept[claim.Access] = kept[claim.Access] || claim.Want == policy.Deny
		}
	}
	for _, test := range base.Tests {
		for _, claim := range test.Claims {
			if claim.Want == policy.Deny && !kept[claim.Access] {
				violations = append(violations, weakening(fmt.Sprintf("no longer tests that %s is denied", claim.Access), policy.Origin{}))
			}
		}
	}
	return violations
}

// prolongedWaivers finds the waivers that accept a finding for longer than the base did. A waiver without a match
// accepts every finding of its rule, so dropping or adding the match does not hide that.
func prolongedWaivers(base, p *policy.Policy) (violations []violation) {
	// This sorts after every date.
	const never = "never"
	lastDay := map[waiverKey]string{}
	earliest := map[string]string{}
	for i := range base.Waivers {
		w := &base.Waivers[i]
		lastDay[keyOf(w)] = max(lastDay[keyOf(w)], cmp.Or(w.Expires, never))
	}
	for key, day := range lastDay {
		earliest[key.rule] = min(cmp.Or(earliest[key.rule], never), day)
	}
	for i := range p.Waivers {
		w := &p.Waivers[i]
		before := max(lastDay[keyOf(w)], lastDay[waiverKey{w.Rule, ""}])
		if before == "" && w.Match == "" {
			before = earliest[w.Rule]
		}
		if w.Rule == accessWidenedName || before == "" || cmp.Or(w.Expires, never) <= before {
			continue
		}
		subject, until := w.Rule, "with no expiry"
		if w.Match != "" {
			subject += " for " + w.Match
		}
		if w.Expires != "" {
			until = "until " + w.Expires
		}
		violations = append(violations, weakening(fmt.Sprintf("waives %s %s, and not only until %s", subject, until, before), w.Origin))
	}
	return violations
}
