package learn

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// foldFrom is the number of paths from which their directory is granted in their place.
const foldFrom = 3

// hubs hold the files of many programs, so a grant never folds into one.
var hubs = []policy.Path{
	"~/.config", "~/.local", "~/.local/share", "~/.local/state", "~/.local/lib", "~/.cache",
	"~/Desktop", "~/Documents", "~/Downloads",
	"/usr/local", "/usr/local/etc", "/usr/src", "/var/lib", "/var/cache", "/var/log", "/var/spool", "/var/opt",
	"/sys/class", "/sys/devices", "/sys/fs", "/run/user",
}

func (p *proposer) isHub(abs string) bool {
	return path.Dir(abs) == "/" && !isOwnTopDir(abs) || policy.Within(p.Layout.Home, abs) || policy.Within(p.Layout.Workspace, abs) ||
		path.Dir(abs) == "/home" || slices.Contains(hubs, p.Layout.Abbreviate(abs))
}

// isOwnTopDir is true of such as /data, and false of the system's.
func isOwnTopDir(abs string) bool {
	name := path.Base(abs)
	return abs != "/" && !slices.Contains(systemDirs, name) && !slices.Contains([]string{"home", "root", "var", "opt", "srv", "mnt", "media"}, name)
}

func (p *proposer) directory(abs string) policy.Path {
	return policy.Path(strings.TrimSuffix(string(p.Layout.Abbreviate(abs)), "/") + "/")
}

// target is the least that can be granted for some needs.
type target struct {
	abs       string
	directory bool
	needs     []need
}

// grantOutside grants what lies outside the workspace. The stronger rights go first,
// since each includes reading.
func (p *proposer) grantOutside() {
	p.needs = slices.DeleteFunc(p.needs, p.onlyPasses)
	for _, round := range []struct {
		kind  policy.PathKind
		verbs []policy.Verb
	}{
		{policy.PathWrite, []policy.Verb{policy.Write, policy.Delete}},
		{policy.PathExecute, []policy.Verb{policy.Exec}},
		{policy.PathRead, []policy.Verb{policy.Read}},
	} {
		targets := map[string]*target{}
		for _, n := range p.unmet(round.verbs...) {
			if t := p.targetOf(n); !n.Path.InWorkspace() {
				if targets[t.abs] == nil {
					targets[t.abs] = &t
				}
				targets[t.abs].needs = append(targets[t.abs].needs, n)
			}
		}
		p.fold(round.kind, "/", slices.Collect(maps.Values(targets)))
	}
	// State comes last, since it would pass for the host's files that are to show over it.
	for _, directory := range p.private {
		if p.try(func(d *draft) { d.grant(policy.PathState, directory.path) }) == "" {
			p.notes = append(p.notes, fmt.Sprintf("%s is state, the sandbox's own, in place of a write grant (%s)", directory.path, directory.objection))
		}
	}
	for _, n := range p.unmet(policy.ConnectUnix) {
		p.leaveOut([]need{n}, p.try(func(d *draft) {
			d.sockets, d.capabilities = with(d.sockets, n.Path), with(d.capabilities, policy.NetworkWrite)
		}))
	}
}

// onlyPasses reports whether a need is a directory in the home directory that was made on the
// way to something else: to a grant, or to settings that the command does without.
func (p *proposer) onlyPasses(n need) bool {
	if n.Verb != policy.Write || !n.Path.IsFolder() || !strings.HasPrefix(string(n.Path), "~/") {
		return false
	}
	abs := p.Layout.Expand(n.Path)
	return strings.HasPrefix(string(n.Path), "~/.") && p.decide(n).Effect == policy.Deny && !p.hindered[n.Access] ||
		slices.ContainsFunc(p.decider.Tree().Regions(), func(r *policy.Region) bool { return r.Path != abs && policy.Within(r.Path, abs) })
}

func (p *proposer) targetOf(n need) target {
	t := target{abs: p.Layout.Resolve(n.Path), directory: n.Path.IsFolder()}
	climb := func() { t.abs, t.directory = path.Dir(t.abs), true }
	info, err := os.Lstat(t.abs)
	switch {
	// A grant is a mount, which cannot be made by the command, removed or replaced.
	case deletes(n), n.Verb == policy.Write && !t.directory && !p.existed(t.abs):
		climb()
	// A link to a program is found only in a directory that stays on PATH.
	case n.Verb == policy.Exec && !n.library && err == nil && info.Mode()&os.ModeSymlink != 0:
		climb()
	}
	for !spellable(policy.Path(t.abs)) {
		climb()
	}
	for (deletes(n) || n.Verb == policy.Write) && t.directory && !p.existed(path.Dir(t.abs)) && !p.isHub(path.Dir(t.abs)) {
		climb()
	}
	return t
}

// fold grants the targets at and beneath a path.
func (p *proposer) fold(kind policy.PathKind, abs string, targets []*target) {
	var all []need
	var here *target
	children := map[string][]*target{}
	for _, t := range targets {
		if all = append(all, t.needs...); t.abs == abs {
			here = t
		} else {
			name, _, _ := strings.Cut(strings.TrimPrefix(t.abs[len(abs):], "/"), "/")
			children[name] = append(children[name], t)
		}
	}
	switch {
	case here != nil:
		objection := p.grantTarget(kind, here, all)
		if objection == "" {
			return
		}
		p.leaveOut(here.needs, objection)
	case len(targets) >= foldFrom && len(children) > 1 && !p.isHub(abs) && !p.holdsCredentials(abs):
		if p.grantPath(kind, p.directory(abs), all) == "" {
			return
		}
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		p.fold(kind, path.Join(abs, name), children[name])
	}
}

// grantTarget grants what a need cannot do without.
func (p *proposer) grantTarget(kind policy.PathKind, t *target, needs []need) (objection string) {
	granted := p.Layout.Abbreviate(t.abs)
	if t.directory {
		granted = p.directory(t.abs)
	}
	switch {
	case !t.directory:
	case p.isHub(t.abs):
		objection = fmt.Sprintf("it would take all of %s", granted)
	case p.nearStore(t.abs) || len(p.scan(t.abs).found) > maxDenied:
		objection = fmt.Sprintf("it would take all of %s, which holds credentials", granted)
	}
	if objection == "" {
		objection = p.grantPath(kind, granted, needs)
	}
	// A program's own settings and caches can do with a place that is not the host's.
	if objection != "" && kind == policy.PathWrite && t.directory && !slices.ContainsFunc(t.needs, func(n need) bool { return !strings.HasPrefix(string(n.Path), "~/.") }) {
		p.private = append(p.private, privateDir{granted, objection})
	}
	return objection
}

// privateDir is a directory that may be state, since it cannot be granted for writing.
type privateDir struct {
	path      policy.Path
	objection string
}

func (p *proposer) grantPath(kind policy.PathKind, granted policy.Path, needs []need) (objection string) {
	return p.try(func(d *draft) {
		if d.grant(kind, granted); slices.ContainsFunc(needs, deletes) {
			d.capabilities = with(d.capabilities, policy.FileDelete)
		}
	})
}
