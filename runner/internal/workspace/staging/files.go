package staging

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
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

// copyVersion copies a file or a symbolic link to a new name. A durable copy is synced to disk,
// so that it can safely replace another file.
func copyVersion(v *Version, dir int, name string, durable bool) error {
	fromDir, from, err := openParent(v.File)
	if err != nil {
		return err
	}
	defer unix.Close(fromDir)
	return fileat.Copy(fromDir, from, dir, name, func(to *os.File, source *unix.Stat_t) error {
		return finishCopy(to, source.Mtim, v.Mode, durable)
	})
}

// overwrite replaces a file's content and keeps its inode.
func overwrite(v *Version, dir int, name string) error {
	fromDir, from, err := openParent(v.File)
	if err != nil {
		return err
	}
	defer unix.Close(fromDir)
	to, err := fileat.Open(dir, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	if err = fileat.CopyContent(fromDir, from, to); err == nil {
		err = finishCopy(to, unix.NsecToTimespec(stateOf(fromDir, from).mtime), v.Mode, true)
	}
	return errors.Join(err, to.Close())
}

// finishCopy sets a copy's times and mode.
func finishCopy(to *os.File, modified unix.Timespec, mode fs.FileMode, durable bool) error {
	// Build tools compare modification times. This fails unless the user owns the file.
	_ = unix.UtimesNano(hostpath.OfDescriptor(int(to.Fd())), []unix.Timespec{modified, modified})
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

// sameContent is [fileat.SameContent] for two paths.
func sameContent(a, b string) bool {
	dirA, nameA, err := openParent(a)
	if err != nil {
		return false
	}
	defer unix.Close(dirA)
	dirB, nameB, err := openParent(b)
	if err != nil {
		return false
	}
	defer unix.Close(dirB)
	return fileat.SameContent(dirA, nameA, dirB, nameB)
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
	for name, value := range fileat.Xattrs(prefix+old, unix.AT_SYMLINK_NOFOLLOW) {
		// A write would have cleared the file's capabilities. An ACL includes the mode, so
		// copying it would undo a chmod.
		if name == "security.capability" || name == "system.posix_acl_access" && oldStat.Mode != newStat.Mode {
			continue
		}
		_ = unix.Lsetxattr(prefix+replacement, name, value, 0)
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
