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
	r.guarded(policy.PathDeny, policy.Read, "read or change ", readable)
	r.guarded(policy.PathProtect, policy.Write, "change ", writable)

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

// guarded adds a statement for the guards of one kind that are inside a grant.
func (r *radiusBuilder) guarded(kind policy.PathKind, verb policy.Verb, text string, grants []*hostGrant) {
	if len(grants) == 0 {
		return
	}
	var own, presets []string
	var witness policy.Access
	cursors := map[string]policy.Cursor{}
	fill := strings.NewReplacer("**/", "", "**", exampleName, "*", exampleName)
	for _, guard := range r.guards {
		if guard.Kind != kind {
			continue
		}
		example := string(guard.Path)
		if !guard.Exact && strings.Contains(example, "*") {
			example = fill.Replace(example)
		}
		abs := r.layout.Resolve(policy.Path(example))
		if fixed, _ := guard.Fixed(); fixed == "" {
			abs = strings.TrimSuffix(grants[0].abs, "/") + "/" + strings.TrimSuffix(example, "/")
		}
		dir, name := path.Split(abs)
		if _, known := cursors[dir]; !known {
			cursors[dir] = r.Tree().At(dir)
		}
		region := cursors[dir].Child(name).Region()
		if region.Backing != policy.BackedByHost || !region.Rights.Has(rightFor(verb)) {
			continue
		}
		if witness.Verb == "" {
			if access, decision := r.decidePath(verb, abs); decision.Guarded {
				witness = access
			}
		}
		if guard.Origin.FromPreset() || guard.Origin.File == "" {
			presets = append(presets, string(guard.Path))
		} else {
			own = append(own, string(guard.Path))
		}
	}
	if witness.Verb != "" {
		r.Guarded = append(r.Guarded, Statement{Files, text + joinAnd(slices.Concat(own, presets), 3), witness})
	}
}
