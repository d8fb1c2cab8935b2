package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// pathNames lists grants with those first that a finding blames, since a list is cut short.
func (s *sketch) pathNames(grants []*hostGrant) []string {
	grants = slices.Clone(grants)
	slices.SortStableFunc(grants, func(a, b *hostGrant) int { return int(s.worst[b.Origin]) - int(s.worst[a.Origin]) })
	return describe(grants, (*hostGrant).name)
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

func (s *sketch) privatePaths(backing policy.Backing) []policy.Path {
	var paths []policy.Path
	for _, region := range s.Tree().Regions() {
		if region.Backing == backing {
			paths = append(paths, s.layout.Abbreviate(region.Path))
		}
	}
	slices.SortStableFunc(paths, func(a, b policy.Path) int { return len(a) - len(b) })
	return paths
}

func (s *sketch) files() {
	readable, writable := s.granting(policy.MayRead), s.granting(policy.MayWrite)
	deletes := slices.ContainsFunc(writable, func(g *hostGrant) bool { return s.holds(g.abs, policy.MayDelete) })
	if len(writable) > 0 {
		text := "read, change and delete " + some(s.pathNames(writable), 4)
		if !deletes {
			text = "read and change " + some(s.pathNames(writable), 4) + ", which includes emptying a file"
		}
		s.can(Files, text, s.witness(policy.Write, writable[0]))
	}
	if only := slices.DeleteFunc(slices.Clone(readable), func(g *hostGrant) bool { return s.holds(g.abs, policy.MayWrite) }); len(only) > 0 {
		s.can(Files, "read "+some(s.pathNames(only), 3), s.witness(policy.Read, only[0]))
	}
	if !s.policy.NoSystem {
		s.can(Files, "read the system base: programs, libraries and public parts of /etc", s.fileAccess(policy.Read, "/etc/os-release"))
	}
	s.privateFiles()
	s.guarded(policy.PathDeny, policy.Read, "read or change ", readable)
	s.guarded(policy.PathProtect, policy.Write, "change ", writable)

	s.cannot(Files, "read any "+other(len(readable) > 0 || !s.policy.NoSystem)+"file of the host",
		onPaths(policy.Read, "~/Documents/"+anyName, "/srv/"+anyName, "/opt/"+anyName)...)
	s.cannot(Files, "change any "+other(len(writable) > 0)+"file of the host",
		onPaths(policy.Write, "~/.bashrc", "/etc/crontab", "/srv/"+anyName)...)
	if len(writable) > 0 && !deletes {
		s.cannot(Files, "delete or rename a file of the host", s.fileAccess(policy.Delete, writable[0].specimen()))
	}
}

func (s *sketch) privateFiles() {
	var parts []string
	var witness policy.Access
	for _, kind := range []struct {
		backing policy.Backing
		text    string
	}{{policy.BackedByScratch, "for one run in "}, {policy.BackedByState, "between runs in "}} {
		if paths := s.privatePaths(kind.backing); len(paths) > 0 {
			parts = append(parts, kind.text+some(describe(paths, func(p policy.Path) string { return string(p) }), 1))
			witness = s.fileAccess(policy.Write, s.layout.Resolve(paths[0]+"/"+anyName))
		}
	}
	if parts != nil {
		s.can(Files, "keep files of its own "+strings.Join(parts, ", and "), witness)
	}
}

// guarded states the guards of one kind that lie inside a grant.
func (s *sketch) guarded(kind policy.PathKind, verb policy.Verb, text string, grants []*hostGrant) {
	if len(grants) == 0 {
		return
	}
	var own, presets []string
	var witness policy.Access
	directories := map[string]policy.Cursor{}
	fill := strings.NewReplacer("**/", "", "**", anyName, "*", anyName)
	for _, guard := range s.guards {
		if guard.Kind != kind {
			continue
		}
		specimen := string(guard.Path)
		if !guard.Exact && strings.Contains(specimen, "*") {
			specimen = fill.Replace(specimen)
		}
		abs := s.layout.Resolve(policy.Path(specimen))
		if fixed, _ := guard.Fixed(); fixed == "" {
			abs = strings.TrimSuffix(grants[0].abs, "/") + "/" + strings.TrimSuffix(specimen, "/")
		}
		directory, name := path.Split(abs)
		if _, known := directories[directory]; !known {
			directories[directory] = s.Tree().At(directory)
		}
		region := directories[directory].Child(name).Region()
		if region.Backing != policy.BackedByHost || !region.Rights.Has(rightFor(verb)) {
			continue
		}
		if witness.Verb == "" {
			if access, decision := s.try(verb, abs); decision.Guarded {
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
		s.Guarded = append(s.Guarded, Statement{Files, text + some(slices.Concat(own, presets), 3), witness})
		s.note("Guarded is denied inside a grant: outright for what exists at launch, a moment late for what appears.")
	}
}
