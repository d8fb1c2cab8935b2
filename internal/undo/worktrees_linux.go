package undo

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// errWorkTree is the reason for the top of a working tree, or for its .git file.
var errWorkTree = errors.New("it belongs to a git directory that was skipped")

// keepWorkTrees skips the working trees that the run made for git directories which are skipped. Without
// its .git file, git would take a linked worktree for a part of the repository around it.
func (p *plan) keepWorkTrees() {
	for n := range p.run.tree.all {
		if p.force || n.now.name != ".git" || !n.created() || !p.chosen[n] || !p.leadsToSkipped(n) {
			continue
		}
		top := n
		if dir := n.now.dir; dir.created() && p.chosen[dir] {
			top = dir
		} else if n.isDir {
			continue
		}
		if !p.inWorkTree[top] {
			p.keepEntries(top)
			p.skip(top, errWorkTree)
			p.skipped[top] = errWorkTree
		}
	}
}

func (p *plan) keepEntries(dir *node) {
	for _, n := range dir.entries {
		// A file that has a reason of its own is still named.
		_, isBlocked := errors.AsType[blockedError](p.skipped[n])
		if p.due(n) || isBlocked {
			p.inWorkTree[n] = true
		}
		p.keepEntries(n)
		p.skip(n, blockedError{dir})
	}
}

// leadsToSkipped reports whether a .git entry is a git directory that is skipped, or points into one.
func (p *plan) leadsToSkipped(n *node) bool {
	target := n.path(now)
	if !n.isDir {
		p.run.disk.trim()
		text, isPointer := strings.CutPrefix(readStart(&p.run.disk, n, unix.PathMax), "gitdir: ")
		if text = strings.TrimRight(text, "\r\n"); !isPointer {
			return false
		} else if target = filepath.Clean(text); !filepath.IsAbs(text) {
			target = filepath.Join(n.now.dir.path(now), text)
		}
	}
	return slices.ContainsFunc(p.git.all, func(dir *gitDir) bool {
		return dir.why != nil && dir.dir.now.exists() && policy.Within(target, dir.dir.path(now))
	})
}

// readStart returns the first bytes of a file, or "" if it cannot be read.
func readStart(d *disk, n *node, limit int64) string {
	e, err := d.entry(n.now)
	if err != nil {
		return ""
	}
	file, err := e.open(unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(text)
}
