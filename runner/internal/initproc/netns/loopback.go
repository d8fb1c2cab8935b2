// Package netns sets up the sandbox's network namespace from inside. It runs in the
// sandbox's init process, which holds CAP_NET_ADMIN and CAP_NET_BIND_SERVICE there.
// [Receive] is the supervisor's end of what [Open] makes.
package netns

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// LoopbackUp brings up lo, which is all that a policy without egress or listen needs.
func LoopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("bring up the loopback: %w", err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		err = unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	}
	if err != nil {
		return fmt.Errorf("bring up the loopback: %w", err)
	}
	return nil
}
