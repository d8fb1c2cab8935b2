package lang

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// scopeRef is a [policy.PathRule.Scope] that a block's entries belong to.
type scopeRef struct {
	number int
	// via is the extends entry that named a preset.
	via policy.Position
}

// isScoped reports whether a rule is an except entry, or one that an except entry can lift.
func isScoped(rule policy.PathRule) bool {
	return slices.Contains([]policy.PathKind{policy.PathDeny, policy.PathBlank, policy.PathProtect, policy.PathExcept}, rule.Kind)
}

func (k *block) hasExcept() bool {
	return slices.ContainsFunc(k.own.Paths, func(rule policy.PathRule) bool { return rule.Kind == policy.PathExcept })
}

// scopesOf gives each policy a scope of its own, and each preset the scopes of the policies that name it.
// It returns nil if no policy has an except entry. The policy itself is the last ancestor, and gets scope 0.
func scopesOf(ancestors []ancestor) map[*block][]scopeRef {
	if !slices.ContainsFunc(ancestors, ancestor.hasExcept) {
		return nil
	}
	scopes := map[*block][]scopeRef{}
	// If a policy without except entries names a preset, nothing lifts its entries, so one copy is enough.
	unlifted := map[*block]bool{}
	for i, a := range ancestors {
		if a.doc.path == "" {
			continue
		}
		number, lifts := len(ancestors)-1-i, a.hasExcept()
		scopes[a.block] = []scopeRef{{number: number}}
		for _, ref := range a.extends {
			if !isPreset(ref.Text) {
				continue
			}
			preset, err := findPreset(ref.Text)
			switch scope := (scopeRef{number, ref.Origin.Position}); {
			case err != nil || unlifted[preset]:
			case !lifts:
				scopes[preset], unlifted[preset] = []scopeRef{scope}, true
			case !slices.ContainsFunc(scopes[preset], func(s scopeRef) bool { return s.number == number }):
				scopes[preset] = append(scopes[preset], scope)
			}
		}
	}
	return scopes
}
