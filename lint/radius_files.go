package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// pathNames returns the names of grants. Those with findings come first, so that they survive when
// the list is folded.
func (r *radiusBuilder) pathNames(grants []*hostGrant) []string {
	grants = slices.Clone(grants)
	slices.SortStableFunc(grants, func(a, b *hostGrant) int { return int(r.worstSeverity[b.Origin]) - int(r.worstSeverity[a.Origin]) })
	return distinct(grants, (*hostGrant).name)
}

func (g *hostGrant) name() string { return pathName(g.Path) }

func pathName(p policy.Path) string {
	switch p {
	case "./":
		return "the workspace"
	case "~/":
		return "the home directory"
	case "/":
		return "everything under /"
	}
	return string(p)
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
		text := "read, change and delete " + r.joinAnd(r.pathNames(writable), 4)
		if !deletes {
			text = "read and change " + r.joinAnd(r.pathNames(writable), 4) + ", which includes emptying a file"
		}
		r.can(Files, text, r.witness(policy.Write, writable[0]))
	}
	if readOnly := slices.DeleteFunc(slices.Clone(readable), func(g *hostGrant) bool { return r.hasRight(g.abs, policy.MayWrite) }); len(readOnly) > 0 {
		r.can(Files, "read "+r.joinAnd(r.pathNames(readOnly), 3), r.witness(policy.Read, readOnly[0]))
	}
	if !r.policy.NoSystem {
		r.can(Files, "read the system base: programs, libraries and public parts of /etc", r.fileAccess(policy.Read, "/etc/os-release"))
	}
	r.privateFiles()
	r.guardedFiles(readable, writable)
	r.noteHardLinks(writable)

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
			parts = append(parts, kind.text+r.joinAnd(distinct(paths, func(p policy.Path) string { return string(p) }), 1))
			witness = r.fileAccess(policy.Write, r.layout.Resolve(paths[0]+"/"+exampleName))
		}
	}
	if parts != nil {
		r.can(Files, "keep private files "+strings.Join(parts, ", and "), witness)
	}
}
