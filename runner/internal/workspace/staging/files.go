package staging

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// openRegular opens a file for reading, without following a link or waiting on a FIFO.
func openRegular(abs string) (*os.File, error) {
	fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), abs), nil
}

// prepare copies a staged file or link into a directory, under a name that it gives.
// A durable copy is on the disk before it takes the place of another.
func prepare(v *Version, dir int, durable bool) (string, error) {
	name := ".sbxc-" + rand.Text()
	if v.Mode.IsRegular() {
		return name, copyFile(v.File, dir, name, v.Mode, durable)
	}
	target, err := os.Readlink(v.File)
	if err != nil {
		return "", err
	}
	return name, unix.Symlinkat(target, dir, name)
}

// copyFile makes a new file, and leaves none if it fails.
func copyFile(from string, dir int, name string, mode fs.FileMode, durable bool) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = fill(fd, from, mode, durable); err != nil {
		_ = unix.Unlinkat(dir, name, 0) // the first error says more
	}
	return err
}

// overwrite returns a file new content, and keeps it the same file.
func overwrite(v *Version, dir int, name string) error {
	fd, err := hostpath.Open(dir, name, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	return fill(fd, v.File, v.Mode, true)
}

// fill returns an open file the content and the time of another, and closes it.
func fill(fd int, from string, mode fs.FileMode, durable bool) (err error) {
	to := os.NewFile(uintptr(fd), from)
	defer func() { err = errors.Join(err, to.Close()) }()
	source, err := openRegular(from)
	if err != nil {
		return err
	}
	defer source.Close()
	size, err := io.Copy(to, source)
	if err == nil {
		err = to.Truncate(size)
	}
	if err != nil {
		return err
	}
	if info, err := source.Stat(); err == nil {
		// Build tools compare times. Only a file's owner may set them.
		_ = os.Chtimes(hostpath.OfDescriptor(fd), info.ModTime(), info.ModTime())
	}
	if info, err := to.Stat(); err != nil || info.Mode().Perm() != mode.Perm() {
		if err := to.Chmod(mode.Perm()); err != nil {
			return err
		}
	}
	if durable {
		return to.Sync()
	}
	return nil
}

// inherit returns a new file the group and the extended attributes of the one that it
// replaces, as far as the user may set them.
func inherit(dir int, old, fresh string) {
	var was, is unix.Stat_t
	if unix.Fstatat(dir, old, &was, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Fstatat(dir, fresh, &is, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	_ = unix.Fchownat(dir, fresh, -1, int(was.Gid), unix.AT_SYMLINK_NOFOLLOW)
	directory := hostpath.OfDescriptor(dir) + "/"
	size, _ := unix.Llistxattr(directory+old, nil)
	if size <= 0 {
		return
	}
	buffer := make([]byte, 64<<10)
	size, _ = unix.Llistxattr(directory+old, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		// Writing to a file takes its capabilities away, and an ACL holds the mode too.
		if name == "security.capability" || name == "system.posix_acl_access" && was.Mode != is.Mode {
			continue
		}
		if n, err := unix.Lgetxattr(directory+old, name, buffer); err == nil {
			_ = unix.Lsetxattr(directory+fresh, name, buffer[:n], 0)
		}
	}
}

// setDirMode sets a directory's permissions, and keeps its other bits.
func setDirMode(abs string, mode, added fs.FileMode) error {
	fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	return unix.Chmod(hostpath.OfDescriptor(fd), stat.Mode&0o7000|uint32(mode.Perm()|added))
}
