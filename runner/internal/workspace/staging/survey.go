package staging

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// stamp is what tells one state of a file from another. It is zero for no file.
type stamp struct {
	exists            bool
	mode              fs.FileMode
	inode             uint64
	size              int64
	modified, changed int64
}

func stampOf(dir int, name string) stamp {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return stamp{}
	}
	s := stamp{true, fs.FileMode(stat.Mode).Perm(), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		// A directory's size and times follow its entries, which have stamps of their own.
		s = stamp{exists: true, mode: s.mode | fs.ModeDir, inode: s.inode}
	case unix.S_IFLNK:
		s.mode |= fs.ModeSymlink
	case unix.S_IFCHR:
		s.mode |= fs.ModeDevice | fs.ModeCharDevice
	default:
		s.mode |= fs.ModeIrregular
	}
	return s
}

// survey looks over the host's side of the layers before the workload starts.
func (a *Area) survey() error {
	for _, l := range a.layers {
		if !l.reported {
			continue
		}
		cursor := a.decider.Tree().At(l.source)
		if a.before != nil {
			a.remember(l.source, cursor)
		}
		if !l.copied.exists {
			if err := a.watcher.add(watchedDir{l.source, cursor}); err != nil {
				return err
			}
		}
	}
	// File times follow a coarse clock. Once that has moved on, any change shows in them.
	var coarse unix.Timespec
	for now := time.Now().UnixNano(); unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &coarse) == nil && coarse.Nano() <= now && now-coarse.Nano() < int64(time.Second); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// remember stamps all that the workload could change at and beneath a path.
func (a *Area) remember(abs string, cursor policy.Cursor) {
	if cursor.Guard() != nil {
		return
	}
	s := stampOf(unix.AT_FDCWD, abs)
	if a.before[abs] = s; !s.mode.IsDir() {
		return
	}
	// A file without a stamp counts as one that the host made, and is never replaced.
	entries, _ := os.ReadDir(abs)
	for _, entry := range entries {
		if child := filepath.Join(abs, entry.Name()); !a.mounted[child] {
			a.remember(child, cursor.Child(entry.Name()))
		}
	}
}
