package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// pathNames returns the names of grants. Those with findings come first, so that they survive when
// the list is truncated.
func (r *radiusBuilder) pathNames(grants []*hostGrant) []string {
	grants = slices.Clone(grants)
	slices.SortStableFunc(grants, func(a, b *hostGrant) int { return int(r.worstSeverity[b.Origin]) - int(r.worstSeverity[a.Origin]) })
	return distinct(grants, (*hostGrant).name)
}

func (g *hostGrant) name() string {
	switch g.Path {
	case "./":
		return "the workspace"
	case "~/":
		return "the home directory"
	case "/":
		return "everything under /"
	}
	return string(g.Path)
}

func (r *radiusBuilder) privatePaths(backing policy.Backing) []policy.Path {
	var paths []policy.Path
	for _, region := range r.Tree().Regions() {
		if region.Backing == backing {
			paths = append(paths, r.layout.Abbreviate(region.Path))
		}
	}
	slices.SortStableFunc(paths, func(a, b policy.Path) int { return len(a) - len(b) })
	return paths
}

func (r *radiusBuilder) files() {
	readable, writable := r.grantsWith(policy.MayRead), r.grantsWith(policy.MayWrite)
	deletes := slices.ContainsFunc(writable, func(g *hostGrant) bool { return r.hasRight(g.abs, policy.MayDelete) })
	if len(writable) > 0 {
		text := "read, change and delete " + joinAnd(r.pathNames(writable), 4)
		if !deletes {
			text = "read and change " + joinAnd(r.pathNames(writable), 4) + ", which includes emptying a file"
		}
		r.can(Files, text, r.witness(policy.Write, writable[0]))
	}
	if readOnly := slices.DeleteFunc(slices.Clone(readable), func(g *hostGrant) bool { return r.hasRight(g.abs, policy.MayWrite) }); len(readOnly) > 0 {
		r.can(Files, "read "+joinAnd(r.pathNames(readOnly), 3), r.witness(policy.Read, readOnly[0]))
	}
	if !r.policy.NoSystem {
		r.can(Files, "read the system base: programs, libraries and public parts of /etc", r.fileAccess(policy.Read, "/etc/os-release"))
	}
	r.privateFiles()
	r.guardedFiles(readable, writable)
	r.noteHardLinks(writable)
	r.noteNestedRepositories()

	r.cannot(Files, "read any "+otherIf(len(readable) > 0 || !r.policy.NoSystem)+"file of the host",
		pathAccesses(policy.Read, "~/Documents/"+exampleName, "/srv/"+exampleName, "/opt/"+exampleName)...)
	r.cannot(Files, "change any "+otherIf(len(writable) > 0)+"file of the host",
		pathAccesses(policy.Write, "~/.bashrc", "/etc/crontab", "/srv/"+exampleName)...)
	if len(writable) > 0 && !deletes {
		r.cannot(Files, "delete or rename a file of the host", r.fileAccess(policy.Delete, writable[0].examplePath()))
	}
}

func (r *radiusBuilder) privateFiles() {
	var parts []string
	var witness policy.Access
	for _, kind := range []struct {
		backing policy.Backing
		text    string
	}{{policy.BackedByScratch, "for one run in "}, {policy.BackedByState, "between runs in "}} {
		if paths := r.privatePaths(kind.backing); len(paths) > 0 {
			parts = append(parts, kind.text+joinAnd(distinct(paths, func(p policy.Path) string { return string(p) }), 1))
			witness = r.fileAccess(policy.Write, r.layout.Resolve(paths[0]+"/"+exampleName))
		}
	}
	if parts != nil {
		r.can(Files, "keep private files "+strings.Join(parts, ", and "), witness)
	}
}

// guardedFiles adds the statements for the deny and protect entries that are inside a grant.
func (r *radiusBuilder) guardedFiles(readable, writable []*hostGrant) {
	if names, witness := r.guardsInside(readable, policy.Read, policy.PathDeny); witness.Verb != "" {
		r.Guarded = append(r.Guarded, Statement{Files, "read " + joinAnd(names, 3), witness})
	}
	if names, witness := r.guardsInside(writable, policy.Write, policy.PathProtect, policy.PathDeny); witness.Verb != "" {
		r.Cannot = append(r.Cannot, Statement{Files, "create or change " + joinAnd(names, 3), witness})
	}
}

// guardsInside returns the guards of the given kinds that deny an access inside a grant, with
// the policy's own before those of presets, and one such access.
func (r *radiusBuilder) guardsInside(grants []*hostGrant, verb policy.Verb, kinds ...policy.PathKind) (names []string, witness policy.Access) {
	if len(grants) == 0 {
		return nil, witness
	}
	var own, presets []string
	cursors := map[string]policy.Cursor{}
	for _, guard := range r.guards {
		if !slices.Contains(kinds, guard.Kind) {
			continue
		}
		abs := r.guardExample(guard, grants[0].abs)
		dir, name := path.Split(abs)
		if _, known := cursors[dir]; !known {
			cursors[dir] = r.Tree().At(dir)
		}
		region := cursors[dir].Child(name).Region()
		if region.Backing != policy.BackedByHost || !region.Rights.Has(rightFor(verb)) {
			continue
		}
		if witness.Verb == "" {
			if access, decision := r.decidePath(verb, abs); decision.Guarded || refusedByBroker(decision) {
				witness = access
			}
		}
		if guard.Origin.FromPreset() || guard.Origin.File == "" {
			presets = append(presets, string(guard.Path))
		} else {
			own = append(own, string(guard.Path))
		}
	}
	return distinct(slices.Concat(own, presets), func(name string) string { return name }), witness
}

// guardExample returns an absolute path that a guard matches. For a guard that starts with **/,
// the path is in dir.
func (r *radiusBuilder) guardExample(guard policy.Guard, dir string) string {
	example := string(guard.Path)
	if !guard.Exact && strings.Contains(example, "*") {
		example = strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(example, "**/", ""), "**", "*"), "*", exampleName)
	}
	if fixed, _ := guard.Fixed(); fixed == "" {
		return path.Join(dir, example)
	}
	return r.layout.Resolve(policy.Path(example))
}

// noteHardLinks names the write grants that hold no guard. They have no broker, so nothing
// replaces a file that has other names with a copy before the workload changes it.
func (r *radiusBuilder) noteHardLinks(writable []*hostGrant) {
	if len(writable) == 0 {
		return
	}
	holdsGuard := map[string]bool{}
	for _, region := range r.Tree().Regions() {
		holdsGuard[region.Path] = false
	}
	mountOf := func(abs string) string {
		for ; abs != "/"; abs = path.Dir(abs) {
			if _, mounted := holdsGuard[abs]; mounted {
				break
			}
		}
		return abs
	}
	for _, guard := range r.guards {
		if fixed, _ := guard.Fixed(); fixed == "" {
			return // It applies in every grant.
		}
		holdsGuard[mountOf(r.guardExample(guard, ""))] = true
	}
	direct := slices.DeleteFunc(slices.Clone(writable), func(g *hostGrant) bool { return holdsGuard[mountOf(g.abs)] })
	if len(direct) > 0 {
		r.note("Hard links can lead out of " + joinAnd(r.pathNames(direct), 3) +
			": in a write grant that holds no protect or deny entry, changing a file changes it under all its names.")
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
