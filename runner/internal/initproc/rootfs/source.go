package rootfs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// cloneSource returns an unattached mount of a source. The current directory is the host's root.
func cloneSource(m *protocol.Mount) (int, error) {
	if m.Stage != nil {
		tree, err := overlay(m)
		if err != nil {
			err = fmt.Errorf("its writes cannot be staged (%w); staging needs overlayfs, a directory with nothing mounted beneath it, and an XDG_STATE_HOME on a local file system other than overlayfs", err)
		}
		return tree, err
	}
	source, err := hostpath.Open(unix.AT_FDCWD, "."+m.Source, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return clone(source, "", attributes(m))
}

// overlay shows a source, and sends every change of it to the upper directory.
func overlay(m *protocol.Mount) (int, error) {
	context, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	for _, layer := range [...][2]string{{"lowerdir", m.Source}, {"upperdir", m.Stage.Upper}, {"workdir", m.Stage.Work}} {
		dir, err := hostpath.Open(unix.AT_FDCWD, "."+layer[1], unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer unix.Close(dir)
		// A descriptor's path holds no comma or colon, which the option would split at.
		if err := unix.FsconfigSetString(context, layer[0], "."+hostpath.OfDescriptor(dir)); err != nil {
			return -1, os.NewSyscallError("fsconfig", err)
		}
	}
	// Without volatile, unmounting would flush the whole disk that the upper directory is on.
	if err := errors.Join(unix.FsconfigSetFlag(context, "userxattr"), unix.FsconfigSetFlag(context, "volatile")); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	tree, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attributes(m)))
	return tree, os.NewSyscallError("fsmount", err)
}
