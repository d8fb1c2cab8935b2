package gitguard

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

// maxLocks bounds the lock files that are held open.
const maxLocks = 64

// twinFiles is the broker's writable view of the tree, as [gitrules.Files].
type twinFiles struct {
	twin int
	// locks has the lock files that this run made. Each is held open, so its inode number is not reused.
	locks map[string]int
}

func (f *twinFiles) open(abs string, flags uint64) (*os.File, error) {
	fd, err := hostpath.Open(f.twin, "."+abs, flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), abs), nil
}

func (f *twinFiles) Stat(abs string) (gitrules.Info, error) {
	var stat, own unix.Stat_t
	dir, err := hostpath.Open(f.twin, "."+path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(dir)
		err = unix.Fstatat(dir, path.Base("./"+abs), &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if isMissing(err) {
		return gitrules.Info{}, nil
	}
	fd, isLock := f.locks[abs]
	isOwn := isLock && unix.Fstat(fd, &own) == nil && own.Ino == stat.Ino && own.Dev == stat.Dev
	return gitrules.Info{Mode: stat.Mode, Modified: time.Unix(stat.Mtim.Unix()), Own: isOwn}, err
}

func (f *twinFiles) Read(abs string) ([]byte, error) {
	file, err := f.open(abs, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, gitrules.MaxFileSize+1))
}

func (f *twinFiles) List(abs string) ([]gitrules.Entry, error) {
	dir, err := f.open(abs, unix.O_RDONLY|unix.O_DIRECTORY)
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	found, err := dir.ReadDir(-1)
	return gitrules.EntriesOf(found), err
}

// replace gives a name a new file, which no one else has open, with the old one's mode and times.
func (f *twinFiles) replace(abs string, content []byte) error {
	dir, err := hostpath.Open(f.twin, "."+path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	var old unix.Stat_t
	if err := unix.Fstatat(dir, path.Base(abs), &old, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	temporary := ".sbxc-" + rand.Text()
	fd, err := unix.Openat(dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), abs)
	_, err = file.Write(content)
	// A group that is not the user's cannot be kept.
	_ = file.Chown(-1, int(old.Gid))
	err = errors.Join(err, file.Chmod(fs.FileMode(old.Mode&0o777)), file.Close(),
		unix.UtimesNanoAt(dir, temporary, []unix.Timespec{old.Atim, old.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
	if err == nil {
		err = unix.Renameat(dir, temporary, dir, path.Base(abs))
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temporary, 0)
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
