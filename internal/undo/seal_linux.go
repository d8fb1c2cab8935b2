package undo

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/internal/base/gitindex"
)

// seal records how the run left each file for which the recorder could not, such as one that was open until
// the end. If the run has just ended, those are as it left them. Otherwise those with a later ctime are not.
func (r *Run) seal(justEnded bool) error {
	if !r.sealed {
		justEnded = justEnded && !r.Incomplete
		if r.ended == 0 {
			r.endAfterCrash(justEnded)
		}
		var newest int64
		for n := range r.tree.all {
			if n.pending() && n.now.exists() && n.seen != nil {
				r.dropUntouched(n)
				newest = max(newest, n.seen.mtime)
			} else if n.pending() && n.now.exists() {
				newest = max(newest, r.observe(n, justEnded))
			}
			if n.isDir && !n.created() {
				if shape := shapeOf(&r.disk, n); shape != plainDir {
					r.add(record{op: opShaped, id: n.id, number: int64(shape)})
				}
			}
		}
		r.add(record{op: opSealed})
		if err := r.flush(); err != nil {
			return err
		}
		fileat.AwaitTick(newest)
	}
	name := r.dir.Name()
	if !r.changedAnything() {
		return os.RemoveAll(name)
	}
	r.sweep()
	return os.Rename(name, filepath.Join(r.store.Dir, fmt.Sprintf("%s.%d", r.ID, r.Expires().UnixMicro())))
}

func (r *Run) changedAnything() bool {
	for n := range r.tree.all {
		if n.origin != n.final || n.before != nil {
			return true
		}
	}
	return r.Incomplete
}

// endAfterCrash ends a log that its recorder did not end.
func (r *Run) endAfterCrash(justEnded bool) {
	ended := time.Now().UnixNano()
	if r.Incomplete {
		// A file's ctime lags behind the clock, so the changes just after the last record must not count.
		ended = r.lastBeat - 1
	} else if !justEnded {
		ended = min(ended, r.lastBeat+int64(3*heartbeat))
	}
	r.add(record{op: opEnded, number: ended})
	// The broker may have been copying a file that has other hard links, to this kind of name.
	temporary := regexp.MustCompile(`^\.sbxc-[A-Z2-7]{26}$`)
	for dir := range r.tree.all {
		r.disk.trim()
		e, err := r.disk.entry(dir.now)
		if !dir.isDir || err != nil {
			continue
		}
		names, _ := e.names()
		for _, name := range names {
			if !temporary.MatchString(name) || dir.entries[name] != nil {
				continue
			}
			if _, stat, err := r.disk.look(place{dir, name}); err == nil && stat.Ctim.Nano() >= r.lastBeat-int64(time.Second) && stat.Ctim.Nano() <= ended {
				r.add(record{op: opCreated, id: r.tree.nextID(), other: dir.id, text: name})
			}
		}
	}
}

// observe records how the run left a file, and returns its modification time. It records nothing if the
// file cannot be reached.
func (r *Run) observe(n *node, trusted bool) (mtime int64) {
	r.disk.trim()
	e, stat, err := r.disk.look(n.now)
	switch {
	case err != nil && !missing(err):
		return 0
	case err != nil || isDir(stat.Mode) != n.isDir || !trusted && !r.mayBeTheRuns(n, stat):
		r.add(record{op: opSeen, id: n.id, attributes: &attributes{}})
		return 0
	case n.before != nil && r.untouched(n, e, stat):
		r.add(record{op: opUntouched, id: n.id})
	}
	r.add(record{op: opSeen, id: n.id, attributes: attributesOf(stat), text: indexDigest(e)})
	return stat.Mtim.Nano()
}

// dropUntouched records that a file which was saved is as it was before the run, if it is.
func (r *Run) dropUntouched(n *node) {
	if n.before == nil {
		return
	}
	r.disk.trim()
	if e, stat, err := r.disk.look(n.now); err == nil && r.untouched(n, e, stat) {
		r.add(record{op: opUntouched, id: n.id})
	}
}

// mayBeTheRuns judges by its ctime whether a file is as the run left it. An older file can have come to the
// place of a new one when a directory was renamed.
func (r *Run) mayBeTheRuns(n *node, stat *unix.Stat_t) bool {
	changed := time.Unix(stat.Ctim.Unix())
	if n.isDir || r.isSavedLink(n, stat) {
		return true
	} else if (n.created() || n.content != notKept) && changed.Before(r.Started.Add(-fileat.MaxTick)) {
		return n.before != nil && n.before.inode == stat.Ino
	}
	return changed.UnixNano() <= r.ended
}

// isSavedLink reports whether a file is the very one that was saved, as it is after a crash just before its removal.
func (r *Run) isSavedLink(n *node, stat *unix.Stat_t) bool {
	if !n.content.isLink() {
		return false
	}
	saved, err := r.savedEntry(n).stat()
	return err == nil && sameInode(saved, stat)
}

// untouched reports whether a file that was saved is as it was. A workload can set the times, so they prove nothing.
func (r *Run) untouched(n *node, e entry, stat *unix.Stat_t) bool {
	switch {
	case n.content == lost || !n.before.matches(stat) || n.before.gid != unknownID && n.before.gid != int(stat.Gid):
		return false
	case n.content.isLink() && !r.isSavedLink(n, stat):
		return false
	case n.content == linked:
		return true
	case n.content == copied && (n.before.inode != stat.Ino || !sameContent(e, r.savedEntry(n))):
		return false
	}
	// The user's extended attributes cannot be read without the permission to read the file.
	return stat.Mode&0o400 != 0 && maps.Equal(n.before.extended, e.extendedAttributes("/proc"))
}

const indexName = "index"

// indexDigest returns a digest of what a file stages, if it is a git index.
func indexDigest(e entry) string {
	if e.name != indexName {
		return ""
	}
	return digestOf(e)
}

func digestOf(e entry) string {
	if stat, err := e.stat(); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	file, err := e.open(unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer file.Close()
	return gitindex.Digest(file)
}

// sweep removes the saved files that nothing needs, and the links to files that have been restored.
func (r *Run) sweep() {
	names, _ := entry{int(r.saved.Fd()), "."}.names()
	for _, name := range names {
		id, _ := strconv.Atoi(name)
		if n := r.tree.node(nodeID(id)); n == nil || !n.content.isSaved() || n.content.isLink() && !n.pending() {
			_ = unix.Unlinkat(int(r.saved.Fd()), name, 0) // it goes with the run otherwise
		}
	}
}
