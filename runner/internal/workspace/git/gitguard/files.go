package gitguard

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

// maxLocks bounds the lock files that are held open.
const maxLocks = 64

// twinFiles is the broker's writable view of the tree, as [gitrules.Files].
type twinFiles struct {
	gitrules.Disk
	// locks has the lock files that this run made. Each is held open, so its inode number is not reused.
	locks map[string]int
}

func (f *twinFiles) Stat(abs string) (gitrules.Info, error) {
	stat, err := f.Lstat(abs)
	info := gitrules.InfoOf(&stat)
	if fd, isLock := f.locks[abs]; isLock {
		var own unix.Stat_t
		info.Own = unix.Fstat(fd, &own) == nil && own.Ino == stat.Ino && own.Dev == stat.Dev
	}
	return info, err
}

// replace gives a name a new file, which no one else has open, with the old one's mode and times.
func (f *twinFiles) replace(abs string, content []byte) error {
	dir, err := f.Open(path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	var old unix.Stat_t
	if err := unix.Fstatat(dir, path.Base(abs), &old, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if err := broker.ReplaceFile(dir, path.Base(abs), &old, func(to *os.File) error { _, err := to.Write(content); return err }); err != nil {
		return err
	}
	if _, isOwn := f.locks[abs]; isOwn {
		f.pinLock(dir, abs)
	}
	return nil
}

func (f *twinFiles) ownLock(e *broker.Entry) {
	for abs := range f.locks {
		if len(f.locks) >= maxLocks {
			f.forgetLock(abs)
		}
	}
	f.pinLock(e.Dir, e.Path)
}

func (f *twinFiles) pinLock(dir int, abs string) {
	f.forgetLock(abs)
	if fd, err := hostpath.Open(dir, path.Base(abs), unix.O_PATH|unix.O_NOFOLLOW); err == nil {
		f.locks[abs] = fd
	}
}

func (f *twinFiles) forgetLock(abs string) {
	if fd, ok := f.locks[abs]; ok {
		unix.Close(fd)
		delete(f.locks, abs)
	}
}
