package rootfs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const restrictedAttr = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC

// attributes returns the mount flags that express a mount's rights.
func attributes(m *protocol.Mount) uint64 {
	attr := uint64(restrictedAttr)
	if m.Rights.Has(policy.MayWrite) && !m.Special || private(m) {
		attr &^= unix.MOUNT_ATTR_RDONLY
	}
	if m.Rights.Has(policy.MayExecute) {
		attr &^= unix.MOUNT_ATTR_NOEXEC
	}
	if m.Devices {
		attr &^= unix.MOUNT_ATTR_NODEV
	}
	return attr
}

// private reports whether a mount is scratch or state, which stays writable until its
// mount points are made, even if it is protected.
func private(m *protocol.Mount) bool {
	return m.Backing == policy.BackedByScratch || m.Backing == policy.BackedByState
}

// clone makes an unattached copy of the mounts at and beneath a path, with flags
// added. An empty name stands for dir itself.
func clone(dir int, name string, attr uint64) (int, error) {
	tree, err := unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if attr != 0 {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attr}); err != nil {
			unix.Close(tree)
			return -1, os.NewSyscallError("mount_setattr", err)
		}
	}
	return tree, nil
}

// attach mounts a tree on a name, which may be a symbolic link and is not followed.
func attach(tree, dir int, name string) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// create makes an unattached mount of a new file system. Options come in pairs.
func create(kind string, attr uint64, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("opening file system %s: %w", kind, err)
	}
	defer unix.Close(context)
	for i := 0; i < len(options) && err == nil; i += 2 {
		err = unix.FsconfigSetString(context, options[i], options[i+1])
	}
	if err == nil {
		err = unix.FsconfigCreate(context)
	}
	tree := -1
	if err == nil {
		tree, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attr))
	}
	if err != nil {
		return -1, fmt.Errorf("mounting a new %s: %w", kind, err)
	}
	return tree, nil
}

func writeFile(dir int, name string, content []byte, mode uint32) error {
	if len(content) == 0 {
		return unix.Mknodat(dir, name, unix.S_IFREG|mode, 0)
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for len(content) > 0 && err == nil {
		var n int
		n, err = unix.Write(fd, content)
		content = content[max(n, 0):]
	}
	return err
}
