package stdio

import (
	"os"

	"golang.org/x/sys/unix"
)

// Enlarge makes room in a pipe or a socket whose reader has stalled. If it cannot, writes go on waiting.
func Enlarge(file *os.File) {
	_ = control(file, func(fd int) error {
		if size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); err == nil && size < maxBatch {
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxBatch)
			return err
		}
		size, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
		if err != nil || size >= maxBatch {
			return err
		}
		// The kernel doubles the value, and caps it at twice net.core.wmem_max.
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, maxBatch)
	})
}
