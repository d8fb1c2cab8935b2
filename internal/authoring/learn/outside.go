package learn

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/shareddirs"
	"github.com/sbxc/sbxc/policy"
)

// mergeThreshold is the number of paths in a directory at which the directory is granted instead.
const mergeThreshold = 3

func (p *proposer) isSharedDir(abs string) bool { return shareddirs.Contains(p.Layout, abs) }

func (p *proposer) directory(abs string) policy.Path {
	return policy.Path(strings.TrimSuffix(string(p.Layout.Abbreviate(abs)), "/") + "/")
}

// target is the narrowest path that can be granted for some needs.
type target struct {
	abs       string
	directory bool
	needs     []need
}

// grantOutside grants the paths outside the workspace. Write and execute come first,
// because each of them includes read.
func (p *proposer) grantOutside() {
	p.needs = slices.DeleteFunc(p.needs, p.createsOnlyParent)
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
		p.grantTree(round.kind, "/", slices.Collect(maps.Values(targets)))
	}
	// State comes last, because it would otherwise seem to satisfy needs for host files that must be mounted over it.
	for _, directory := range p.private {
		if p.try(func(d *draft) { d.grant(policy.PathState, directory.path) }) == "" {
			p.notes = append(p.notes, fmt.Sprintf("%s is a state directory, private to the sandbox, instead of a write grant (%s)", directory.path, directory.problem))
		}
	}
	for _, n := range p.unmet(policy.ConnectUnix) {
		p.leaveOut([]need{n}, p.try(func(d *draft) {
			d.sockets, d.capabilities = with(d.sockets, n.Path), with(d.capabilities, policy.NetworkWrite)
		}))
	}
}

// createsOnlyParent reports whether a need only creates a parent directory in the home directory:
// the parent of a grant, or of settings that the command works without.
func (p *proposer) createsOnlyParent(n need) bool {
	if n.Verb != policy.Write || !n.Path.IsFolder() || !strings.HasPrefix(string(n.Path), "~/") {
		return false
	}
	abs := p.Layout.Expand(n.Path)
	return strings.HasPrefix(string(n.Path), "~/.") && p.decide(n).Effect == policy.Deny && !p.deniedWhileLearning[n.Access] ||
		slices.ContainsFunc(p.decider.Tree().Regions(), func(r *policy.Region) bool { return r.Path != abs && policy.Within(r.Path, abs) })
}

func (p *proposer) targetOf(n need) target {
	t := target{abs: p.Layout.Resolve(n.Path), directory: n.Path.IsFolder()}
	useParent := func() { t.abs, t.directory = path.Dir(t.abs), true }
	info, err := os.Lstat(t.abs)
	switch {
	// A grant is a mount point, so the command cannot create, remove or replace it.
	case deletes(n), n.Verb == policy.Write && !t.directory && !p.existed(t.abs):
		useParent()
	// A link to a program is found only in a directory that stays on PATH.
	case n.Verb == policy.Exec && !n.library && err == nil && info.Mode()&os.ModeSymlink != 0:
		useParent()
	}
	for !grantable(policy.Path(t.abs)) {
		useParent()
	}
	for (deletes(n) || n.Verb == policy.Write) && t.directory && !p.existed(path.Dir(t.abs)) && !p.isSharedDir(path.Dir(t.abs)) {
		useParent()
	}
	return t
}

// grantTree grants the targets at and beneath a path. Where it is safe, it grants one directory in
// place of many entries.
func (p *proposer) grantTree(kind policy.PathKind, abs string, targets []*target) {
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
		problem := p.grantTarget(kind, here, all)
		if problem == "" {
			return
		}
		p.leaveOut(here.needs, problem)
	case len(targets) >= mergeThreshold && len(children) > 1 && !p.isSharedDir(abs) && !p.mayContainCredentials(abs):
		if p.grantPath(kind, p.directory(abs), all) == "" {
			return
		}
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		p.grantTree(kind, path.Join(abs, name), children[name])
	}
}

// grantTarget grants a target, or returns why it cannot.
func (p *proposer) grantTarget(kind policy.PathKind, t *target, needs []need) (problem string) {
	granted := p.Layout.Abbreviate(t.abs)
	if t.directory {
		granted = p.directory(t.abs)
	}
	switch {
	case !t.directory:
	case p.isSharedDir(t.abs):
		problem = fmt.Sprintf("it would require granting all of %s", granted)
	case p.containsStore(t.abs) || len(p.scan(t.abs).found) > maxDenied:
		problem = fmt.Sprintf("it would require granting all of %s, which contains credentials", granted)
	}
	if problem == "" {
		problem = p.grantPath(kind, granted, needs)
	}
	// A program's own settings and caches also work in a directory that is private to the sandbox.
	if problem != "" && kind == policy.PathWrite && t.directory && !slices.ContainsFunc(t.needs, func(n need) bool { return !strings.HasPrefix(string(n.Path), "~/.") }) {
		p.private = append(p.private, privateDir{granted, problem})
	}
	return problem
}

// privateDir is a directory that may become state, because it cannot be granted for writing.
type privateDir struct {
	path    policy.Path
	problem string
}

func (p *proposer) grantPath(kind policy.PathKind, granted policy.Path, needs []need) (problem string) {
	return p.try(func(d *draft) {
		if d.grant(kind, granted); slices.ContainsFunc(needs, deletes) {
			d.capabilities = with(d.capabilities, policy.FileDelete)
		}
	})
}
