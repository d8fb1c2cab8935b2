package undo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// This file has the changes that undo makes. If the process is killed, either the log says that one was under
// way, or the next undo sees that it has been made.

func (r *Run) temporary(n *node) string { return fmt.Sprintf(".sbxc-undo-%.8s-%d", r.ID, n.id) }

func (r *Run) removeTemporary(n *node) {
	if e, err := r.disk.entry(place{cmp.Or(n.now.dir, n.origin.dir), r.temporary(n)}); err == nil {
		_ = unix.Unlinkat(e.dir, e.name, 0) // it is rarely there
	}
}

// begin logs that a file is being restored, and then restores it.
func (r *Run) begin(n *node, restore func() error) error {
	r.add(record{op: opBegun, id: n.id})
	if err := r.flush(); err != nil {
		return err
	}
	return restore()
}

// adopt logs that a file which was deleted is in its place again.
func (r *Run) adopt(n *node) {
	r.add(record{op: opMoved, id: n.id, other: n.origin.dir.id, text: n.origin.name})
	if !n.isDir {
		r.add(record{op: opRestored, id: n.id})
	}
}

// unlink removes a file or an empty directory, if it is there.
func (r *Run) unlink(at place) error {
	e, err := r.disk.entry(at)
	if err == nil {
		if err = unix.Unlinkat(e.dir, e.name, 0); errors.Is(err, unix.EISDIR) {
			err = unix.Unlinkat(e.dir, e.name, unix.AT_REMOVEDIR)
		}
	}
	if missing(err) {
		return nil
	}
	return err
}

func (r *Run) move(n *node, to place) error {
	source, err := r.disk.entry(n.now)
	if err != nil {
		return err
	}
	target, err := r.disk.entry(to)
	if err != nil {
		return err
	}
	moved := record{op: opMoved, id: n.id, other: to.dir.id, text: to.name}
	r.buffer = moved.appendTo(r.buffer)
	if err = r.flush(); err == nil {
		err = fileat.RenameNoReplace(source.dir, source.name, target.dir, target.name)
	}
	// The outcome is written at once. After the next step, the file system may no longer show it.
	if err != nil {
		r.add(record{op: opFailed})
		return cmp.Or(r.flush(), err)
	}
	r.add(record{op: opConfirmed})
	return cmp.Or(r.apply(&moved), r.flush())
}

// install puts a saved file at an entry, which never holds a part of it.
func (r *Run) install(n *node, to entry, rename func(int, string, int, string) error) (err error) {
	saved, temporary := r.savedEntry(n), entry{to.dir, r.temporary(n)}
	// rename leaves both names if they are links to one file.
	defer unix.Unlinkat(temporary.dir, temporary.name, 0) //nolint:errcheck // it is usually gone
	isLink := n.content.isLink() && unix.Linkat(saved.dir, saved.name, temporary.dir, temporary.name, 0) == nil
	if !isLink {
		err = duplicate(saved, temporary)
	}
	if err == nil && (!isLink || n.content == linkedAltered) {
		wanted := *n.before
		if replaced, err := to.stat(); err == nil && wanted.gid == unknownID {
			wanted.gid = int(replaced.Gid)
		}
		err = temporary.setAttributes(&wanted)
	}
	if err != nil {
		return err
	}
	return rename(temporary.dir, temporary.name, to.dir, to.name)
}

// inPlace reports whether a file is restored by overwriting it, because a new one could not have its owner.
func inPlace(n *node, stat *unix.Stat_t) bool {
	return n.content == copied && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Ino == n.before.inode && int(stat.Uid) != unix.Geteuid()
}

func (r *Run) overwrite(n *node, e entry) error {
	file, err := e.open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	saved := r.savedEntry(n)
	if err := errors.Join(fileat.CopyContent(saved.dir, saved.name, file), file.Close()); err != nil {
		return err
	}
	return e.setAttributes(n.before)
}

// openDirs gives the user full access to those of their own directories that undo may have to pass or change.
func (r *Run) openDirs() error {
	var open func(dir *node) error
	open = func(dir *node) error {
		for _, n := range dir.entries {
			if !n.isDir {
				continue
			}
			r.disk.trim()
			e, err := r.disk.entry(n.now)
			if err != nil {
				continue
			}
			if stat, err := e.stat(); err == nil && isDir(stat.Mode) && stat.Mode&0o700 != 0o700 && int(stat.Uid) == unix.Geteuid() {
				r.add(record{op: opOpened, id: n.id, number: int64(stat.Mode)})
				if err := r.flush(); err != nil {
					return err
				}
				_ = e.chmod(stat.Mode | 0o700) // if this fails, what is inside is skipped
			}
			if err := open(n); err != nil {
				return err
			}
		}
		return nil
	}
	if unix.Geteuid() == 0 {
		return nil
	}
	return open(r.tree.root())
}

// observeLate records how the run left a file that could not be reached when the run was sealed.
func (r *Run) observeLate(n *node) {
	if n.isDir || !n.begun {
		r.observe(n, false)
	}
}

// closeDirs gives each directory that was opened the mode that is recorded for it.
func (r *Run) closeDirs() (err error) {
	var opened []*node
	for n := range r.tree.all {
		if n.closedMode != 0 && n.now.exists() {
			opened = append(opened, n)
		}
	}
	slices.SortFunc(opened, func(a, b *node) int { return b.depth(now) - a.depth(now) })
	for _, n := range opened {
		r.disk.trim()
		if e, stat, lookErr := r.disk.look(n.now); lookErr == nil && stat.Mode == n.closedMode {
			if chmodErr := e.chmod(n.closedMode); chmodErr != nil {
				err = fmt.Errorf("cannot restore the mode of %s: %w", n.path(now), chmodErr)
				continue
			}
		}
		r.add(record{op: opClosed, id: n.id})
	}
	return err
}
