package rootfs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// MakeTwin makes some mounts read-only, with all that is mounted beneath them. It first opens Twin, a
// copy of the whole tree in which they stay writable. The copy is attached nowhere, so a file that is
// opened through it shows under its usual path, and only that descriptor leads to it.
func (r *Root) MakeTwin(mountPoints []string) (err error) {
	if len(mountPoints) == 0 {
		return nil
	}
	if r.Twin, err = clone(unix.AT_FDCWD, "/", 0); err != nil {
		return err
	}
	for _, abs := range mountPoints {
		fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_PATH)
		if err == nil {
			err = os.NewSyscallError("mount_setattr", unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("making %s read-only: %w", abs, err)
		}
	}
	return nil
}
