package staging

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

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

// snapshot records and watches the host's side of each layer, before the workload starts.
func (a *Area) snapshot() error {
	for _, l := range a.layers {
		if !l.reported {
			continue
		}
		cursor := a.decider.Tree().At(l.source)
		if a.atLaunch != nil {
			a.recordStates(l.source, cursor)
		}
		if !l.copied.exists {
			if err := a.watcher.add(watchedDir{l.source, cursor}); err != nil {
				return err
			}
		}
	}
	// File timestamps come from the kernel's coarse clock. Wait for its next tick, so that any
	// later change gets a timestamp that differs from the recorded one.
	var coarse unix.Timespec
	for now := time.Now().UnixNano(); unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &coarse) == nil && coarse.Nano() <= now && now-coarse.Nano() < int64(time.Second); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// recordStates records the state of every file that the workload could change at and beneath a
// path.
func (a *Area) recordStates(abs string, cursor policy.Cursor) {
	if cursor.Guard() != nil {
		return
	}
	s := stateOf(unix.AT_FDCWD, abs)
	if a.atLaunch[abs] = s; !s.mode.IsDir() {
		return
	}
	// If the directory cannot be listed, its files count as created by the host during the
	// run, and are never replaced.
	entries, _ := os.ReadDir(abs)
	for _, entry := range entries {
		if child := filepath.Join(abs, entry.Name()); !a.mounted[child] {
			a.recordStates(child, cursor.Child(entry.Name()))
		}
	}
}
