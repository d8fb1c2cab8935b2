package undo

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// save keeps a file's attributes and, unless how is notKept, its content. It keeps only the first version.
func (r *Recorder) save(n *node, f *File, how keeping) {
	if n.isDir {
		how = notKept
	}
	if n.created() || n.content != notKept || n.before != nil && how == notKept {
		return
	}
	r.check(r.config.Privileged(func() error {
		if how != notKept {
			how = r.keepContent(n, f, how)
		}
		if n.before == nil {
			r.add(record{op: opSaved, id: n.id, attributes: r.attributesOf(f, how)})
		} else if how == linked {
			how = linkedAltered
		}
		return nil
	}))
	if how != notKept {
		r.add(record{op: opKept, id: n.id, number: int64(how)})
	}
}

func (r *Recorder) attributesOf(f *File, how keeping) *attributes {
	a := attributesOf(f.Stat)
	if a.extended = f.extended; how != linked && f.Dir >= 0 {
		a.extended = entry{f.Dir, f.Name}.extendedAttributes(r.config.Proc)
	}
	if r.config.Namespaced {
		a.uid, a.gid = hostID(a.uid, unix.Geteuid(), r.config.UID), hostID(a.gid, unix.Getegid(), r.config.GID)
	}
	return a
}

func hostID(id, inside, outside int) int {
	if id == inside {
		return outside
	}
	return unknownID
}

// keepContent puts a file in the run's directory, and returns how.
func (r *Recorder) keepContent(n *node, f *File, how keeping) keeping {
	if f.Stat.Size > r.config.Size-r.config.Usage.kept.Load() {
		r.warn(fmt.Sprintf("what it overwrites and deletes exceeds undo.size at %s; raise undo.size", f.Path))
		return lost
	}
	from, to := entry{f.Dir, f.Name}, entry{int(r.saved.Fd()), savedName(n)}
	if how == linked && r.link(f, to) {
		r.config.Usage.kept.Add(f.Stat.Size)
		r.lastLink, r.linkedAt, r.linkedInode = n, from, f.Stat.Ino
		return linked
	}
	err := duplicate(from, to)
	if err == nil && f.Stat.Mode&unix.S_IFMT == unix.S_IFREG {
		// The broker's thread has the umask of its last caller.
		err = unix.Fchmodat(to.dir, to.name, 0o600, 0)
	}
	if err != nil {
		r.warn(fmt.Sprintf("%s could not be kept: %v", f.Path, reason(err)))
		return lost
	}
	r.config.Usage.kept.Add(f.Stat.Size)
	return copied
}

// link keeps a file by a hard link, which needs no space and preserves everything about it.
func (r *Recorder) link(f *File, to entry) bool {
	if unix.Linkat(r.config.Root, cmp.Or(f.Source, f.Path)[1:], to.dir, to.name, 0) != nil {
		return false
	}
	// The path is resolved afresh here, so it may have led to another file.
	if stat, err := to.stat(); err == nil && sameInode(stat, f.Stat) {
		return true
	}
	_ = unix.Unlinkat(to.dir, to.name, 0) // if this fails, so does the copy
	return false
}

// reason reduces an error to its errno, if it has one.
func reason(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}
