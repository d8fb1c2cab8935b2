package stdio

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath/openfile"
)

// ptySlaveMajor is the major device number of the terminals in /dev/pts.
const ptySlaveMajor = 136

// MustCopy reports whether the supervisor must copy a stream through a pipe, because init
// could not give the workload a descriptor that leaves the file's metadata out of its reach.
func MustCopy(file *os.File, output bool) (must bool) {
	// A descriptor that cannot be inspected, or is a directory, is refused later.
	_ = control(file, func(fd int) error {
		s, err := openfile.Describe(fd)
		switch {
		case err != nil || s.Anonymous() || s.Is(unix.S_IFDIR):
		case s.Flags&unix.O_PATH != 0, s.Seekable() && (output || s.AccessMode() != unix.O_RDONLY):
			must = true
		default:
			must = !withoutCapabilities(func() bool { return s.Reopenable() || s.Foreign() })
		}
		return nil
	})
	return must
}

// withoutCapabilities runs a check with no effective capability, because the caller's do not
// apply in init's user namespace. It returns false if it cannot.
func withoutCapabilities(check func() bool) bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if unix.Capget(&header, &held[0]) != nil {
		return false
	}
	dropped := held
	dropped[0].Effective, dropped[1].Effective = 0, 0
	if dropped != held {
		if unix.Capset(&header, &dropped[0]) != nil {
			return false
		}
		// The capabilities are still permitted, so the kernel lets the thread raise them.
		defer func() { _ = unix.Capset(&header, &held[0]) }()
	}
	return check()
}

// OpenBehindAlias opens the pseudo-terminal that a descriptor of /dev/tty stands for, since
// that name means nothing in init's session. It returns nil for any other file.
func OpenBehindAlias(file *os.File) (terminal *os.File) {
	// On any error the result stays nil.
	_ = control(file, func(fd int) error {
		s, err := openfile.Describe(fd)
		if err != nil || !s.IsTTYAlias() || !isControlling(fd) {
			return err
		}
		device, err := unix.IoctlGetUint32(fd, unix.TIOCGDEV)
		if err != nil || unix.Major(uint64(device)) != ptySlaveMajor {
			return err
		}
		name := fmt.Sprint("/dev/pts/", unix.Minor(uint64(device)))
		if fd, err = unix.Open(name, s.AccessMode()|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
			return err
		} else if !isControlling(fd) {
			// The number belongs to another instance of devpts.
			return unix.Close(fd)
		}
		terminal = os.NewFile(uintptr(fd), name)
		return nil
	})
	return terminal
}

// isControlling reports whether a terminal is this process's controlling terminal.
func isControlling(fd int) bool {
	_, err := unix.IoctlGetUint32(fd, unix.TIOCGSID)
	return err == nil
}
