package apparmor

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// guards denies what each guard covers, and pins the directories that lead to it.
func (a *profile) guards(open []*policy.Region, rightsAt func(string) policy.Rights) {
	a.section("Denied and protected")
	var tops []string
	for _, r := range open {
		tops = append(tops, r.Path)
	}
	pins := map[string]bool{}
	for _, g := range a.Policy.Guards() {
		taken := " rkwlmx"
		if g.Kind == policy.PathProtect {
			taken = " wl"
		}
		fixed, globs := g.Fixed()
		if bases := a.bases(g, open); len(bases) > 0 {
			a.rule("deny " + tree(anyOf(bases)+globbed(globs)) + taken)
		}
		if fixed != "" {
			for directory := a.Layout.Resolve(fixed); directory != "/"; directory = path.Dir(directory) {
				pins[directory] = pins[directory] || rightsAt(directory).Has(policy.MayWrite)
			}
		}
		// What matches in a directory of any name is out of reach of the rule once that directory moves.
		if len(globs) > 2 || len(globs) == 2 && (fixed != "" || globs[0] != "**") {
			if witness, found := a.Breach(g, tops, func(abs string, _ policy.Rights) bool { return rightsAt(path.Dir(abs)).Has(policy.MayWrite) }); found {
				a.Gap(export.Globs, "a rule follows the path, and not the file", g.Origin, witness.String()+" after renaming its directory")
			}
		}
	}
	for _, directory := range slices.Sorted(maps.Keys(pins)) {
		if pins[directory] {
			a.rule("deny " + literal(directory) + "{,/} w")
		}
	}
}

// bases returns the directories in which a guard holds. One that starts with **/ sees a
// grant's names from its anchor on, and must also hold where a directory can be moved.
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
		// The anchor / would take in the system's files, so it is kept for a match that needs it.
		anchor, _, _ := strings.Cut(string(grant.Path), "/")
		if anchor != "" || len(globs) > 2 || a.Decider.Tree().At(base).Guard() != nil {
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
	for _, directory := range []string{"/usr/share", "/tmp"} {
		if slices.ContainsFunc(outermost, func(base string) bool { return policy.Within(directory, base) }) {
			a.Refuses(export.Globs, "the rule also holds outside the policy's own grants", g.Origin, a.File(verb, ledger.Instance(directory, globs)))
		}
	}
	return outermost
}
