package undo

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// A workload can rename a directory, and then write in it what a guard such as **/tasks/run forbade under the
// old name. So a directory moves back only if it takes no file along to a guarded path.

// Guards are those of a run's policy.
type Guards struct {
	Layout policy.Layout `json:"layout"`
	// Grants are the writable ones. A guard that starts with ** applies within grants.
	Grants  []policy.Grant `json:"grants"`
	Entries []policy.Guard `json:"entries"`
}

// checkGuards skips the directories that may not move back. A skipped change can leave a file in another.
func (p *plan) checkGuards() {
	if p.run.Guards == nil {
		return
	}
	guards := policy.Arrange(p.run.Guards.Layout, p.run.Guards.Grants, p.run.Guards.Entries)
	for again := true; again; {
		again = false
		for n := range p.run.tree.all {
			if !n.isDir || !p.due(n) || !n.displaced() || !n.now.exists() {
				continue
			}
			p.run.disk.trim()
			e, err := p.run.disk.entry(n.now)
			if err != nil {
				continue // moving it fails too
			}
			if name := p.findCarried(e, n, guards.At(n.path(now)), guards.At(n.path(origin))); name != "" {
				p.skip(n, fmt.Errorf("moving it back could put %s at a path that the policy guards; check that, and move it away", p.run.Guards.Layout.Abbreviate(n.path(now)+name)))
				again = true
			}
		}
	}
}

// findCarried returns the path within a directory, starting with a slash, of a file that would stay in it and
// become guarded, or "". n is nil for a directory that the run did not touch.
func (p *plan) findCarried(dir entry, n *node, from, to policy.Cursor) string {
	if from.Guard() != nil || to.MovesFreelyTo(from) {
		return ""
	}
	opened, err := dir.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return "/"
	}
	defer opened.Close()
	names, err := opened.Readdirnames(-1)
	if err != nil {
		return "/"
	}
	for _, name := range names {
		e, known := entry{int(opened.Fd()), name}, (*node)(nil)
		if n != nil {
			known = n.entries[name]
		}
		before, after := from.Child(name), to.Child(name)
		switch stat, err := e.stat(); {
		case err != nil || before.Guard() != nil:
		case known != nil && p.due(known) && (known.created() || known.displaced()):
			// Undo takes it away.
		case after.Guard() != nil, stat.Mode&unix.S_IFMT == unix.S_IFLNK && after.LeadsToGuard() && !before.LeadsToGuard():
			return "/" + name
		case isDir(stat.Mode):
			if found := p.findCarried(e, known, before, after); found != "" {
				return "/" + name + found
			}
		}
	}
	return ""
}
