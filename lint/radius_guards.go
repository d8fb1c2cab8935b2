package lint

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/units"
	"github.com/sbxc/sbxc/policy"
)

// guardedFiles adds the statements for the entries that restrict a grant.
func (r *radiusBuilder) guardedFiles(readable, writable []*hostGrant) {
	if guards, witness := r.guardsInside(readable, policy.Read, policy.PathBlank, policy.PathDeny); witness.Verb != "" {
		r.Guarded = append(r.Guarded, Statement{Files, "read " + r.guardNames(guards) + r.exceptClause(guards), witness})
		if slices.ContainsFunc(guards, func(g *policy.Guard) bool { return g.Kind == policy.PathBlank }) {
			r.note("A blank file can be opened, and reads as empty.")
		}
		r.noteGitHistory(guards)
	}
	if guards, witness := r.guardsInside(writable, policy.Write, policy.PathProtect, policy.PathBlank, policy.PathDeny); witness.Verb != "" {
		r.Cannot = append(r.Cannot, Statement{Files, "create or change " + r.guardNames(guards) + r.exceptClause(guards), witness})
	}
	if guards, witness := r.guardsInside(writable, policy.Write, policy.PathApprove); witness.Verb != "" {
		r.can(Files, "change "+r.guardNames(guards)+" only if a person approves", witness)
	}
	r.gitRules(writable)
	r.noteGitIncludes()
	if undo := r.policy.Undo; undo != nil && len(writable) > 0 {
		r.note("sbxc undo can restore up to " + units.Size(undo.Size) + " of what a run overwrites and deletes, for " + units.Duration(undo.Keep) + ".")
	}
}

// noteGitHistory keeps the denial of a file in the workspace from reading as a promise about its commits.
func (r *radiusBuilder) noteGitHistory(guards []*policy.Guard) {
	inWorkspace := func(g *policy.Guard) bool {
		return g.Why == "" && policy.Within(r.guardExample(*g, r.layout.Workspace), r.layout.Workspace)
	}
	objects := policy.Access{Verb: policy.Read, Path: "./.git/objects/" + exampleName}
	if slices.ContainsFunc(guards, inWorkspace) && r.Decide(objects).ReachesHost() {
		r.note("If a denied file was ever committed, the workload can read that version from .git.")
	}
}

// noteGitIncludes describes the settings that the runner copies out of files which the policy does not grant.
func (r *radiusBuilder) noteGitIncludes() {
	reads := func(p policy.Path) bool { return r.Decide(policy.Access{Verb: policy.Read, Path: p}).ReachesHost() }
	if reads("~/.gitconfig") || reads("~/.config/git/config") {
		r.note("Git also gets your name, email address and preferences from the files that your git settings include, unless those are denied.")
	}
}

func hasKind(kinds ...policy.PathKind) func(policy.Guard) bool {
	return func(g policy.Guard) bool { return slices.Contains(kinds, g.Kind) }
}

func (r *radiusBuilder) guardNames(guards []*policy.Guard) string {
	return r.joinAnd(distinct(guards, func(g *policy.Guard) string { return string(g.Path) }), 3)
}

func pointersTo(guards []policy.Guard) []*policy.Guard {
	pointers := make([]*policy.Guard, len(guards))
	for i := range guards {
		pointers[i] = &guards[i]
	}
	return pointers
}

// isLiftable reports whether an except entry of the same scope can lift a guard.
func isLiftable(g policy.Guard) bool {
	return g.Why == "" && (g.Denies() || g.Kind == policy.PathProtect)
}

// exceptClause qualifies a denial by the except entries that may lift its guards in places. A guard
// without a glob is lifted entirely or not at all, so it needs no qualification.
func (r *radiusBuilder) exceptClause(guards []*policy.Guard) string {
	scopes := map[int]bool{}
	for _, g := range guards {
		if isLiftable(*g) && g.Path.IsGlob() {
			scopes[g.Scope] = true
		}
	}
	excepts := slices.DeleteFunc(slices.Clone(r.excepts), func(g policy.Guard) bool { return !scopes[g.Scope] })
	if len(excepts) == 0 {
		return ""
	}
	return ", except in " + r.joinAnd(distinct(excepts, func(g policy.Guard) string { return string(g.Path) }), 1)
}

// guardsInside returns the entries of the given kinds that restrict an access inside a grant, with
// the policy's own before those of presets, and one such access.
func (r *radiusBuilder) guardsInside(grants []*hostGrant, verb policy.Verb, kinds ...policy.PathKind) (guards []*policy.Guard, witness policy.Access) {
	if len(grants) == 0 {
		return nil, witness
	}
	var own, presets []*policy.Guard
	for i := range r.guards {
		guard := &r.guards[i]
		if !slices.Contains(kinds, guard.Kind) {
			continue
		}
		abs := r.guardExample(*guard, grants[0].abs)
		at := r.Tree().At(abs)
		if at.Region().Backing != policy.BackedByHost || !at.Region().Rights.Has(rightFor(verb)) || !inForce(*guard, at, verb) {
			continue
		}
		if witness.Verb == "" {
			if access, decision := r.decidePath(verb, abs); restricts(*guard, decision) {
				witness = access
			}
		}
		if guard.Origin.FromPreset() || guard.Origin.File == "" {
			presets = append(presets, guard)
		} else {
			own = append(own, guard)
		}
	}
	return slices.Concat(own, presets), witness
}

// inForce reports whether an entry restricts an access at a path that it matches. An except entry may
// have lifted it, and a guard takes precedence over an approve entry.
func inForce(entry policy.Guard, at policy.Cursor, verb policy.Verb) bool {
	if entry.Kind == policy.PathApprove {
		return at.Guard() == nil
	}
	return at.Guard().Denies() || at.Guard() != nil && verb == policy.Write
}

// restricts reports whether a decision is one that an entry of its kind makes inside a grant.
func restricts(entry policy.Guard, d policy.Decision) bool {
	if entry.Kind == policy.PathApprove {
		return d.Effect == policy.Ask
	}
	return d.Guarded || refusedByBroker(d)
}

// guardExample returns an absolute path that a guard matches. For a guard that starts with **/,
// the path is in dir.
func (a *analysis) guardExample(guard policy.Guard, dir string) string {
	example := string(guard.Path)
	if !guard.Exact && strings.Contains(example, "*") {
		example = strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(example, "**/", ""), "**", "*"), "*", exampleName)
	}
	if !guard.Exact && strings.HasPrefix(string(guard.Path), "**/") {
		return path.Join(dir, example)
	}
	return a.layout.Resolve(policy.Path(example))
}

// gitRules adds the statement for the paths.git entries that overlap a write grant.
func (r *radiusBuilder) gitRules(writable []*hostGrant) {
	var names []string
	var witness policy.Access
	covered := false
	for _, entry := range r.guards {
		if entry.Kind != policy.PathGit {
			continue
		}
		root := r.layout.Resolve(entry.Path)
		covered = covered || policy.Within(r.layout.Workspace, root)
		dir := root
		if !r.hasRight(root, policy.MayWrite) {
			i := slices.IndexFunc(writable, func(g *hostGrant) bool { return policy.Within(g.abs, root) })
			if i < 0 {
				continue
			}
			dir = writable[i].abs
		}
		if access, decision := r.decidePath(policy.Write, path.Join(dir, ".git/hooks/pre-commit")); refusedByBroker(decision) && !decision.Private {
			names, witness = append(names, pathName(entry.Path)), cmp.Or(witness, access)
		}
	}
	if names != nil {
		names = distinct(names, func(name string) string { return name })
		r.Cannot = append(r.Cannot, Statement{Files, "add a command to the hooks or settings of a git repository in " + r.joinAnd(names, 3), witness})
		r.note("The workload can create git repositories and change harmless settings. A hook that already exists may still run the project's code, which the workload can change.")
	}
	if !covered {
		r.noteNestedRepositories()
	}
}

// noteNestedRepositories keeps a denial of the checkout's git settings from reading as a promise
// about every repository in the workspace.
func (r *radiusBuilder) noteNestedRepositories() {
	top := r.Decide(policy.Access{Verb: policy.Write, Path: "./.git/config"})
	nested := r.Decide(policy.Access{Verb: policy.Write, Path: "./" + exampleName + "/config"})
	if refusedByBroker(top) && nested.ReachesHost() {
		r.note("The workload can create or change a git repository below the top of the workspace. Git on the host obeys its hooks and settings.")
	}
}

// noteHardLinks names the write grants that have no broker, so that nothing replaces a file that has
// other names with a copy before the workload changes it.
func (r *radiusBuilder) noteHardLinks(writable []*hostGrant) {
	// Git's configuration can lead into any write grant, so its rules have all of them brokered.
	if len(writable) == 0 || r.policy.Undo != nil || !r.policy.Quota(policy.QuotaDisk).Unlimited || slices.ContainsFunc(r.guards, hasKind(policy.PathGit)) {
		return
	}
	brokered := map[string]bool{}
	for _, region := range r.Tree().Regions() {
		brokered[region.Path] = false
	}
	mountOf := func(abs string) string {
		for ; abs != "/"; abs = path.Dir(abs) {
			if _, mounted := brokered[abs]; mounted {
				break
			}
		}
		return abs
	}
	// watched has the directories in which approve entries apply.
	var watched []string
	floats := false
	for _, guard := range r.guards {
		switch fixed, _ := guard.Fixed(); {
		case guard.Kind == policy.PathExcept:
		case guard.Kind == policy.PathApprove:
			watched = append(watched, r.layout.Resolve(cmp.Or(fixed, "/")))
			brokered[mountOf(watched[len(watched)-1])] = true
		case fixed == "":
			floats = true
		default:
			if abs := r.guardExample(guard, ""); r.Tree().At(abs).Guard() != nil {
				brokered[mountOf(abs)] = true
			}
		}
	}
	direct := slices.DeleteFunc(slices.Clone(writable), func(g *hostGrant) bool {
		if brokered[mountOf(g.abs)] || slices.ContainsFunc(watched, func(dir string) bool { return policy.Within(g.abs, dir) }) {
			return true
		}
		// A guard that starts with **/ applies in every grant that is not excepted.
		return floats && !r.Tree().At(mountOf(g.abs)).Excepted()
	})
	if len(direct) > 0 {
		r.note("Hard links can lead out of " + r.joinAnd(r.pathNames(direct), 3) +
			": in a write grant that needs no broker, changing a file changes it under all its names.")
	}
}
