package staging

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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

// openParent opens the directory of a path without following a link, and returns the last name.
func openParent(abs string) (dir int, name string, err error) {
	dir, err = hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	return dir, filepath.Base(abs), err
}

func removeFile(abs string) error {
	dir, name, err := openParent(abs)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Unlinkat(dir, name, 0)
}

// renameNoReplace renames a file, and fails if the new name exists.
func renameNoReplace(fromDir int, from string, toDir int, to string) error {
	err := unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Network file systems do not support RENAME_NOREPLACE. link(2) does not replace a file
	// either.
	if err := unix.Linkat(fromDir, from, toDir, to, 0); err != nil {
		return err
	}
	return unix.Unlinkat(fromDir, from, 0)
}

// copyVersion copies a file or a symbolic link to a new name. A durable copy is synced to disk,
// so that it can safely replace another file.
func copyVersion(v *Version, dir int, name string, durable bool) error {
	if v.Mode.IsRegular() {
		return copyFile(v.File, dir, name, v.Mode, durable)
	}
	target, err := os.Readlink(v.File)
	if err != nil {
		return err
	}
	return unix.Symlinkat(target, dir, name)
}

// copyFile copies to a new file, and removes that file if the copy fails.
func copyFile(from string, dir int, name string, mode fs.FileMode, durable bool) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = copyContent(fd, from, mode, durable); err != nil {
		_ = unix.Unlinkat(dir, name, 0) // the copy's error is the one to report
	}
	return err
}

// overwrite replaces a file's content and keeps its inode.
func overwrite(v *Version, dir int, name string) error {
	fd, err := hostpath.Open(dir, name, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	return copyContent(fd, v.File, v.Mode, true)
}

// copyContent copies a file's content and modification time to fd, sets the mode, and closes
// fd.
func copyContent(fd int, from string, mode fs.FileMode, durable bool) (err error) {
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
		// Build tools compare modification times. This fails unless the user owns the file.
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

// copyAttributes gives a new file the group and the extended attributes of the file that it
// replaces, as far as the user may set them.
func copyAttributes(dir int, old, replacement string) {
	var oldStat, newStat unix.Stat_t
	if unix.Fstatat(dir, old, &oldStat, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Fstatat(dir, replacement, &newStat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	_ = unix.Fchownat(dir, replacement, -1, int(oldStat.Gid), unix.AT_SYMLINK_NOFOLLOW)
	prefix := hostpath.OfDescriptor(dir) + "/"
	size, _ := unix.Llistxattr(prefix+old, nil)
	if size <= 0 {
		return
	}
	buffer := make([]byte, 64<<10)
	size, _ = unix.Llistxattr(prefix+old, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		// A write would have cleared the file's capabilities. An ACL includes the mode, so
		// copying it would undo a chmod.
		if name == "security.capability" || name == "system.posix_acl_access" && oldStat.Mode != newStat.Mode {
			continue
		}
		if n, err := unix.Lgetxattr(prefix+old, name, buffer); err == nil {
			_ = unix.Lsetxattr(prefix+replacement, name, buffer[:n], 0)
		}
	}
}

// setMode sets the permissions of a directory or a regular file, and keeps its other bits. The file must have
// the mode's type.
func setMode(abs string, mode fs.FileMode) error {
	fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	} else if stateFrom(&stat).mode.Type() != mode.Type() {
		return errHostChanged
	}
	return unix.Chmod(hostpath.OfDescriptor(fd), stat.Mode&0o7000|uint32(mode.Perm()))
}
