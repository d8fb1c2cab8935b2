package undo

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Kind says what a run did to a file.
type Kind string

// The kinds. A file that was renamed may have been modified too.
const (
	Created  Kind = "created"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
	Renamed  Kind = "renamed"
)

// Version is a file before or after a run.
type Version struct {
	Mode fs.FileMode
	Size int64
	// File is where its content can be read, or "". It may be a link, which must not be followed.
	File string
}

// Change is a difference that a run made.
type Change struct {
	Kind Kind
	// Path is where the run left the file, or for a deletion where it was. From is set for a rename.
	Path, From string
	IsDir      bool
	// Before is nil for a file that was created or only renamed, and After for one that was deleted.
	Before, After *Version
	Undone        bool
	// ChangedSince says that someone else has changed the file since the run first did, and Lost that its old
	// version was not kept.
	ChangedSince, Lost bool
}

// Changes lists what the run changed, sorted by path. It leaves out a file that has the same content and mode
// as before.
func (r *Run) Changes() (changes []Change) {
	if !r.sealed {
		r.markFinal()
	}
	for n := range r.tree.all {
		if n.origin == n.final && n.before == nil {
			continue
		}
		r.disk.trim()
		if change, differs := r.describe(n); differs {
			changes = append(changes, change)
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes
}

func (r *Run) describe(n *node) (c Change, differs bool) {
	c = Change{Kind: Modified, Path: n.path(final), IsDir: n.isDir, Undone: !n.pending(), Lost: n.content == lost}
	switch {
	case n.created():
		c.Kind = Created
	case !n.final.exists():
		c.Kind, c.Path = Deleted, n.path(origin)
	case n.origin != n.final:
		c.Kind, c.From = Renamed, n.path(origin)
	}
	if n.before != nil {
		c.Before = &Version{Mode: fileMode(n.before.mode), Size: n.before.size}
		if n.content.isSaved() && !c.Undone {
			c.Before.File = filepath.Join(r.dir.Name(), savedDir, savedName(n))
		}
	}
	if c.Kind == Deleted {
		c.ChangedSince = !c.Undone && (n.mixed || !n.isDir && n.origin.dir.entries[n.origin.name] == nil && r.disk.has(n.origin))
		return c, true
	}
	if c.After = (&Version{}); n.seen != nil {
		c.After.Mode, c.After.Size = fileMode(n.seen.mode), n.seen.size
	}
	e, stat, err := r.disk.look(n.now)
	if c.Undone || err != nil && !missing(err) {
		return c, true
	}
	if c.ChangedSince = err != nil || (n.seen != nil || n.mixed) && !r.asLeft(n, e, stat); c.ChangedSince {
		return c, true
	}
	c.After = &Version{Mode: fileMode(stat.Mode), Size: stat.Size, File: n.path(now)}
	if n.before != nil && n.content == notKept {
		c.Before.File = c.After.File
	}
	return c, c.Kind != Modified || !r.looksTheSame(n, e, stat)
}

func (r *Run) looksTheSame(n *node, e entry, stat *unix.Stat_t) bool {
	switch {
	case n.before.mode != stat.Mode:
		return false
	case n.content.isSaved() && n.digest != "":
		return n.digest == digestOf(r.savedEntry(n))
	}
	return n.content == notKept || r.asBefore(n, e, stat)
}

func fileMode(mode uint32) fs.FileMode {
	switch perm := fs.FileMode(mode).Perm(); mode & unix.S_IFMT {
	case unix.S_IFREG:
		return perm
	case unix.S_IFDIR:
		return perm | fs.ModeDir
	case unix.S_IFLNK:
		return perm | fs.ModeSymlink
	default:
		return perm | fs.ModeIrregular
	}
}
