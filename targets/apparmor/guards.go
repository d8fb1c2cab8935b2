package apparmor

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// guards writes a deny rule for each guard. It also denies writes to the guard's parent
// directories themselves, so that they cannot be renamed.
func (a *profile) guards(open []*policy.Region, rightsAt func(string) policy.Rights) {
	a.section("Denied and protected")
	var roots []string
	for _, r := range open {
		roots = append(roots, r.Path)
	}
	pins := map[string]bool{}
	for _, g := range a.Guards() {
		taken := " rkwlmx"
		if g.Kind == policy.PathProtect {
			taken = " wl"
		}
		fixed, globs := g.Fixed()
		if bases := a.bases(g, open); len(bases) > 0 {
			a.rule("deny " + tree(anyOf(bases)+globPattern(globs)) + taken)
			if except, liftable := a.Exception(g); liftable && len(globs) > 0 {
				a.Loss(export.Globs, "a deny rule can have no exceptions", except.Origin, "use what paths.except lifts")
			}
		}
		if fixed != "" {
			for dir := a.Layout.Resolve(fixed); dir != "/"; dir = path.Dir(dir) {
				pins[dir] = pins[dir] || rightsAt(dir).Has(policy.MayWrite)
			}
		}
		// If a glob matches a parent directory, renaming that directory moves the file out
		// of the rule's reach.
		if len(globs) > 2 || len(globs) == 2 && (fixed != "" || globs[0] != "**") {
			if witness, found := a.GuardedAccess(g, roots, func(abs string, _ policy.Rights) bool { return rightsAt(path.Dir(abs)).Has(policy.MayWrite) }); found {
				a.Gap(export.Globs, "a rule applies to the path, not to the file", g.Origin, witness.String()+" after renaming its directory")
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(pins)) {
		if pins[dir] {
			a.rule("deny " + literal(dir) + "{,/} w")
		}
	}
}

// bases returns the directories in which a guard applies. A guard that starts with **/
// matches a grant's path from its anchor (./, ~/ or /) on. It must also apply in private
// directories, because a directory can be moved there.
func (a *profile) bases(g policy.Guard, open []*policy.Region) []string {
	fixed, globs := g.Fixed()
	if fixed != "" {
		return []string{a.Layout.Resolve(fixed)}
	}
	var bases []string
	for _, grant := range a.Policy.Grants() {
		if grant.System || grant.Backing != policy.BackedByHost {
			continue
		}
		base := a.Layout.Resolve(grant.Path)
		// The anchor / would include the system's files, so it is used only when a match needs it.
		anchor, _, _ := strings.Cut(string(grant.Path), "/")
		if anchor != "" || len(globs) > 2 || a.IsGuarded(base) {
			base = a.Layout.Resolve(policy.Path(anchor + "/"))
		}
		bases = append(bases, base)
	}
	for _, r := range open {
		if r.Private() && len(bases) > 0 {
			bases = append(bases, r.Path)
		}
	}
	slices.Sort(bases)
	var outermost []string
	for _, base := range slices.Compact(bases) {
		if !slices.ContainsFunc(outermost, func(outer string) bool { return policy.Within(base, outer) }) {
			outermost = append(outermost, base)
		}
	}
	verb := policy.Read
	if g.Kind == policy.PathProtect {
		verb = policy.Write
	}
	for _, dir := range []string{"/usr/share", "/tmp"} {
		if slices.ContainsFunc(outermost, func(base string) bool { return policy.Within(dir, base) }) {
			a.LossIfAllowed(export.Globs, "the rule also applies outside the policy's own grants", g.Origin, a.File(verb, gaps.ExamplePath(dir, globs)))
		}
	}
	return outermost
}
