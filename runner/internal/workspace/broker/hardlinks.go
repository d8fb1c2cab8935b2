package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

// replaceWithCopy gives a name a file of its own, so that a change does not reach the file's other names,
// which may be protected or outside every grant. The name never lacks its whole content.
func replaceWithCopy(n *name, file int, stat *unix.Stat_t) error {
	temporary := ".sbxc-" + rand.Text()
	var err error
	switch n.Type() {
	case unix.S_IFREG:
		err = copyFile(n.Dir, temporary, file)
	case unix.S_IFLNK:
		var target [unix.PathMax]byte
		var size int
		if size, err = unix.Readlinkat(file, "", target[:]); err == nil {
			err = unix.Symlinkat(string(target[:size]), n.Dir, temporary)
		}
	default:
		// A copy of a FIFO or a socket would be cut off from whoever uses it.
		return unix.EPERM
	}
	if err == nil {
		// A group that is not the user's cannot be kept.
		_ = unix.Fchownat(n.Dir, temporary, -1, int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW)
		if n.Type() == unix.S_IFREG {
			err = unix.Fchmodat(n.Dir, temporary, stat.Mode&0o777, 0)
		}
	}
	if err == nil {
		err = unix.UtimesNanoAt(n.Dir, temporary, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err == nil {
		err = unix.Renameat(n.Dir, temporary, n.Dir, n.Base)
	}
	if err != nil {
		_ = unix.Unlinkat(n.Dir, temporary, 0)
	}
	return err
}

// copyFile copies a file's content and extended attributes to a new name.
func copyFile(dir int, name string, file int) error {
	from, err := os.OpenFile(ownPath(file), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(to, from)
	names, value := make([]byte, 64<<10), make([]byte, 64<<10)
	size, _ := unix.Listxattr(ownPath(file), names)
	for attribute := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		// The attributes that only a privileged process may set are left out.
		if size, err := unix.Getxattr(ownPath(file), attribute, value); err == nil {
			_ = unix.Fsetxattr(fd, attribute, value[:size], 0)
		}
	}
	return errors.Join(err, to.Close())
}
