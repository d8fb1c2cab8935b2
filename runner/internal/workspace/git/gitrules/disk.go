package gitrules

import (
	"errors"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// Disk is a real tree, as [Files].
type Disk struct {
	// Root is open on the tree's root. With AT_FDCWD it is the root of this process.
	Root int
}

// Open opens a path, and follows no link.
func (d Disk) Open(abs string, flags uint64) (int, error) {
	if d.Root != unix.AT_FDCWD {
		abs = "." + abs
	}
	return hostpath.Open(d.Root, abs, flags)
}

// Lstat returns a zero result for a path that does not exist.
func (d Disk) Lstat(abs string) (stat unix.Stat_t, err error) {
	dir, err := d.Open(path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(dir)
		err = unix.Fstatat(dir, path.Base("./"+abs), &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if isMissing(err) {
		return unix.Stat_t{}, nil
	}
	return stat, err
}

// Stat implements [Files].
func (d Disk) Stat(abs string) (Info, error) {
	stat, err := d.Lstat(abs)
	return InfoOf(&stat), err
}

// InfoOf describes a file that the run did not create.
func InfoOf(stat *unix.Stat_t) Info {
	if stat.Mode == 0 {
		return Info{}
	}
	return Info{Mode: stat.Mode, Modified: time.Unix(stat.Mtim.Unix())}
}

// Read implements [Files].
func (d Disk) Read(abs string) ([]byte, error) {
	fd, err := d.Open(abs, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), abs)
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileSize+1))
}

// List implements [Files].
func (d Disk) List(abs string) ([]Entry, error) {
	fd, err := d.Open(abs, unix.O_RDONLY|unix.O_DIRECTORY)
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), abs)
	defer dir.Close()
	found, err := dir.ReadDir(-1)
	return EntriesOf(found), err
}

func isMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
