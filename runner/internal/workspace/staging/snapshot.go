package staging

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
)

// fileState is the metadata that shows whether a file has changed. It is zero if the file does
// not exist.
type fileState struct {
	exists       bool
	mode         fs.FileMode
	inode        uint64
	size         int64
	mtime, ctime int64
}

func stateOf(dir int, name string) fileState {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return fileState{}
	}
	return stateFrom(&stat)
}

func stateFrom(stat *unix.Stat_t) fileState {
	s := fileState{true, fs.FileMode(stat.Mode).Perm(), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		// A directory's size and times change with its entries, and those are compared one by
		// one.
		s = fileState{exists: true, mode: s.mode | fs.ModeDir, inode: s.inode}
	case unix.S_IFLNK:
		s.mode |= fs.ModeSymlink
	case unix.S_IFCHR:
		s.mode |= fs.ModeDevice | fs.ModeCharDevice
	default:
		s.mode |= fs.ModeIrregular
	}
	return s
}

// Snapshot records and watches the host's side of each layer, before the workload starts.
func (a *Area) Snapshot(warn func(string)) error {
	copier := newGroupCopier(a)
	for _, l := range a.layers {
		if !a.listed(l) {
			continue
		}
		cursor := a.decider.Tree().At(l.path)
		a.recordStates(l, l.source, cursor, copier)
		if !l.state && !l.copied.exists {
			if err := a.watcher.add(watchedDir{l.source, cursor}); err != nil {
				return err
			}
		}
	}
	if copier.failure != nil {
		warn(copier.failure.Error())
	}
	// Any later change must get a timestamp that differs from the recorded one.
	fileat.AwaitTick(time.Now().UnixNano())
	return nil
}

// listed reports whether a layer's changes are listed. Those to state are private to the sandbox,
// so they are of interest only if they can be applied.
func (a *Area) listed(l layer) bool { return !l.state || a.atLaunch != nil }

// recordStates records the state of every file that the workload could change at and beneath a
// path, and passes each to copier unless that is nil.
func (a *Area) recordStates(l layer, abs string, cursor policy.Cursor, copier *groupCopier) {
	var stat unix.Stat_t
	if cursor.Guard() != nil || unix.Lstat(abs, &stat) != nil {
		return
	}
	if copier != nil && !copier.visit(l, abs, &stat) {
		copier = nil
	}
	s := stateFrom(&stat)
	if a.atLaunch != nil {
		a.atLaunch[abs] = s
		if digest := indexDigest(abs); digest != "" {
			a.indexes[abs] = digest
		}
	}
	if !s.mode.IsDir() {
		return
	}
	// If the directory cannot be listed, its files count as created by the host during the
	// run, and are never replaced.
	entries, _ := os.ReadDir(abs)
	for _, entry := range entries {
		if child := filepath.Join(abs, entry.Name()); !a.mounted[l.shown(child)] {
			a.recordStates(l, child, cursor.Child(entry.Name()), copier)
		}
	}
}

// shown returns the path at which the workload sees one of the layer's files.
func (l layer) shown(abs string) string {
	if !l.state {
		return abs
	}
	return filepath.Join(l.path, strings.TrimPrefix(abs, l.source))
}
