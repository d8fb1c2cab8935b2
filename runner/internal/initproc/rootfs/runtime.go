package rootfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// An OCI runtime finds the base, which it may write, at RuntimeDir, and the sandbox's tree
// at RuntimeTree. Every machine has /dev/shm, and none installs a runtime in it.
const (
	RuntimeDir  = "/dev/shm"
	RuntimeTree = RuntimeDir + "/root"
)

// keepHost leaves the host's files in the namespace, read-only, for a runtime to
// run from. That also keeps it from making cgroups, which are the supervisor's to make.
func (b *builder) keepHost() (err error) {
	proc, err := create("proc", restrictedAttr&^unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(proc)
	// The sandbox's mounts come from a copy that stays writable.
	sources, err := clone(unix.AT_FDCWD, "/", 0)
	if err != nil {
		return err
	}
	defer unix.Close(sources)
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	if b.files.HideCgroups {
		if err := unix.Mount("tmpfs", "/sys/fs/cgroup", "tmpfs", unix.MS_RDONLY, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return os.NewSyscallError("mount", err)
		}
	}
	// A runtime remounts the generated directories without the flags that it does not know of.
	if b.base, err = create("tmpfs", 0, "mode", "0700", "size", "64m"); err != nil {
		return err
	}
	if b.Host, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return os.NewSyscallError("open", err)
	}
	return errors.Join(attach(proc, unix.AT_FDCWD, "/proc"), attach(b.base, unix.AT_FDCWD, RuntimeDir), b.attachHidden(sources, hostDir))
}

// Share makes each later mask propagate to the mount namespaces that a runtime creates.
func (r *Root) Share() error { return propagate(unix.AT_FDCWD, "/", unix.MS_SHARED) }

func propagate(dir int, name string, kind uint64) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(dir, name, unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Propagation: kind}))
}

// WriteRuntimeFile makes a file for the runtime.
func (r *Root) WriteRuntimeFile(name string, content []byte) error {
	return writeFile(r.base, name, content, 0o600)
}

// MakeRuntimeDir makes a directory for the runtime.
func (r *Root) MakeRuntimeDir(name string) error { return unix.Mkdirat(r.base, name, 0o700) }

// ReadRuntimeFile returns the start of a file that the runtime or its guest wrote, if it did.
func (r *Root) ReadRuntimeFile(name string) []byte {
	fd, err := unix.Openat(r.base, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	content := make([]byte, 16<<10)
	n, _ := unix.Read(fd, content)
	return content[:max(n, 0)]
}
