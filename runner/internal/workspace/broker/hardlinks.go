package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// replaceWithCopy gives a name a file of its own, so that a change does not reach the file's other names,
// which may be protected or outside every grant. The name never lacks its whole content.
func replaceWithCopy(n *name, file int, stat *unix.Stat_t) error {
	switch n.Type() {
	case unix.S_IFREG:
		return ReplaceFile(n.Dir, n.Base, stat, func(to *os.File) error { return copyFile(to, file) })
	case unix.S_IFLNK:
		target, err := fileat.Readlink(file, "")
		if err != nil {
			return err
		}
		return replace(n.Dir, n.Base, stat, func(temporary string) error { return unix.Symlinkat(target, n.Dir, temporary) })
	}
	// A copy of a FIFO or a socket would be cut off from whoever uses it.
	return unix.EPERM
}

// ReplaceFile gives a name a new regular file, which fill writes and no one else has open. The file gets the
// group, the mode and the times of the old one.
func ReplaceFile(dir int, name string, old *unix.Stat_t, fill func(*os.File) error) error {
	return replace(dir, name, old, func(temporary string) error {
		return fileat.Create(dir, temporary, func(to *os.File) error { return errors.Join(fill(to), to.Chmod(os.FileMode(old.Mode).Perm())) })
	})
}

// replace has a file created under a temporary name, and renames it. Undo looks for such names after a crash.
func replace(dir int, name string, old *unix.Stat_t, create func(temporary string) error) error {
	temporary := ".sbxc-" + rand.Text()
	err := create(temporary)
	if err == nil {
		// A group that is not the user's cannot be kept.
		_ = unix.Fchownat(dir, temporary, -1, int(old.Gid), unix.AT_SYMLINK_NOFOLLOW)
		err = unix.UtimesNanoAt(dir, temporary, []unix.Timespec{old.Atim, old.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err == nil {
		err = unix.Renameat(dir, temporary, dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temporary, 0)
	}
	return err
}

// copyFile copies a file's content and extended attributes.
func copyFile(to *os.File, file int) error {
	from, err := os.OpenFile(ownPath(file), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	for name, value := range fileat.Xattrs(ownPath(file), 0) {
		// The attributes that only a privileged process may set are left out.
		_ = unix.Fsetxattr(int(to.Fd()), name, value, 0)
	}
	return err
}
