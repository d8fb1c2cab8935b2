package suggest

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// except lifts the guard that denies a file access, and reports whether it did. It does so where removing
// the guard would allow more: for a glob, and for an entry of a preset.
func (d *draft) except(a policy.Access, decision policy.Decision) bool {
	if a.Path == "" || !slices.Contains([]policy.Cause{policy.CausePathDeny, policy.CausePathBlank, policy.CausePathProtect}, decision.Cause) {
		return false
	}
	tree := d.decider.Tree()
	abs := tree.Layout().Resolve(a.Path)
	guard := tree.At(abs).Guard()
	if guard == nil || !d.owns(guard) || !guard.Path.IsGlob() && !guard.Origin.FromPreset() {
		return false
	}
	// A guard on a directory is lifted only there.
	for abs != "/" && tree.At(path.Dir(abs)).Guard() == guard {
		abs = path.Dir(abs)
	}
	rule := policy.PathRule{Kind: policy.PathExcept, Path: tree.Layout().Abbreviate(abs)}
	if !guard.Path.IsGlob() {
		rule.Path = guard.Path
	}
	edited := *d.Policy
	edited.Paths = with(d.Paths, rule)
	if rule.Path.IsGlob() || len(edited.Validate()) > 0 || edited.Decider(tree.Layout()).Decide(a).DeniedBy == decision.DeniedBy ||
		!d.add("paths.except", string(rule.Path)) {
		return false
	}
	d.Paths = edited.Paths
	return true
}

// owns reports whether an except entry of the policy itself can lift a guard. Scopes tell a parent's
// entries apart only if there is an except entry already.
func (d *draft) owns(guard *policy.Guard) bool {
	return guard.Scope == 0 && (!d.HasParents || slices.ContainsFunc(d.Paths, func(r policy.PathRule) bool { return r.Kind == policy.PathExcept }))
}
