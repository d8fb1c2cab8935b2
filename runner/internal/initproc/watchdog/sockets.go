package watchdog

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// FindSocket returns a process that has an Internet socket of a type with a local port, or zero. It starts with the
// newest process, which most often is the one.
func (p Proc) FindSocket(socketType int, port uint16) (pid int) {
	for _, pid := range slices.Backward(p.Workload()) {
		if p.hasSocket(pid, socketType, port) {
			return pid
		}
	}
	return 0
}

func (p Proc) hasSocket(pid, socketType int, port uint16) bool {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	dir := strconv.Itoa(pid) + "/fd"
	fds, _ := p.numbers(dir)
	for _, fd := range slices.Backward(fds) {
		// Closing a copy of any other file could block on its file system.
		const prefix = "socket:"
		var start [len(prefix)]byte
		if _, err := unix.Readlinkat(int(p), dir+"/"+strconv.Itoa(fd), start[:]); err != nil || string(start[:]) != prefix {
			continue
		}
		own, err := unix.PidfdGetfd(pidfd, fd, 0)
		if err != nil {
			continue
		}
		kind, _ := unix.GetsockoptInt(own, unix.SOL_SOCKET, unix.SO_TYPE)
		found := kind == socketType && localPort(own) == int(port)
		if unix.Close(own); found {
			return true
		}
	}
	return false
}

func localPort(socket int) int {
	switch address, _ := unix.Getsockname(socket); address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return -1
}
