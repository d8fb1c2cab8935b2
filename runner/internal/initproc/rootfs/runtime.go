package rootfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Where an OCI runtime finds the stage, which it may write, and the sandbox's tree.
// Every machine has this directory, and none keeps a runtime in it.
const (
	RuntimeStage = "/dev/shm"
	RuntimeTree  = RuntimeStage + "/root"
)

// keepHost leaves the host's files in the namespace, read-only, for a runtime to
// run from. That also keeps it from making cgroups, which are the supervisor's to make.
func (b *builder) keepHost() (err error) {
	proc, err := create("proc", sealed&^unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(proc)
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	// crun refuses hybrid cgroups even when it is told to make none.
	if b.files.Runtime == protocol.Crun {
		if err := unix.Mount("tmpfs", "/sys/fs/cgroup", "tmpfs", unix.MS_RDONLY, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return os.NewSyscallError("mount", err)
		}
	}
	// A runtime remounts the made-up directories without the flags that it does not know of.
	if b.stage, err = create("tmpfs", 0, "mode", "0700", "size", "64m"); err != nil {
		return err
	}
	if b.Host, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return os.NewSyscallError("open", err)
	}
	return errors.Join(attach(proc, unix.AT_FDCWD, "/proc"), attach(b.stage, unix.AT_FDCWD, RuntimeStage))
}

// Share passes each later mask on to the namespaces that a runtime makes.
func (r *Root) Share() error { return propagate(unix.AT_FDCWD, "/", unix.MS_SHARED) }

func propagate(dir int, name string, kind uint64) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(dir, name, unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Propagation: kind}))
}

// WriteStage makes a file for the runtime.
func (r *Root) WriteStage(name string, content []byte) error {
	return writeFile(r.stage, name, content, 0o600)
}

// MakeStageDir makes a directory for the runtime.
func (r *Root) MakeStageDir(name string) error { return unix.Mkdirat(r.stage, name, 0o700) }

// ReadStage returns the start of a file that the runtime or its guest wrote, if it did.
func (r *Root) ReadStage(name string) []byte {
	fd, err := unix.Openat(r.stage, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	content := make([]byte, 16<<10)
	n, _ := unix.Read(fd, content)
	return content[:max(n, 0)]
}
