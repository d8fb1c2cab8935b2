package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Sockets holds the namespace's sockets in the supervisor. Those that the plan does not need
// are nil.
type Sockets struct {
	// Queries and QueryStreams are the stub resolver's, for UDP and TCP.
	Queries      []net.PacketConn
	QueryStreams *net.TCPListener
	// Granted and Refused accept the connections that the ruleset redirects, with one listener
	// for each address family.
	Granted, Refused []*net.TCPListener
	Dialer           *Dialer
}

// Receive converts the files that [Open] returned for a plan into sockets, and closes the
// files.
func Receive(plan bundle.Network, files []*os.File) (*Sockets, error) {
	defer closeAll(files)
	s := &Sockets{}
	if err := s.adopt(plan, files); err != nil {
		s.Close()
		return nil, fmt.Errorf("take over the sandbox's sockets: %w", err)
	}
	return s, nil
}

func (s *Sockets) adopt(plan bundle.Network, files []*os.File) error {
	if last := len(files) - 1; len(plan.Listen) > 0 && last >= 0 {
		conn, err := net.FileConn(files[last])
		if err != nil {
			return err
		}
		if dialer, ok := conn.(*net.UnixConn); ok {
			s.Dialer, files = &Dialer{conn: dialer}, files[:last]
		} else {
			conn.Close()
		}
	}
	if len(plan.Listen) > 0 && s.Dialer == nil || plan.Ruleset != nil && len(files) < 5 {
		return errors.New("init sent too few sockets")
	}
	if plan.Ruleset == nil {
		return nil
	}
	for _, file := range files[:2] {
		conn, err := net.FilePacketConn(file)
		if err != nil {
			return err
		}
		s.Queries = append(s.Queries, conn)
	}
	for i, file := range files[2:] {
		listener, err := net.FileListener(file)
		if err != nil {
			return err
		}
		switch tcp, ok := listener.(*net.TCPListener); {
		case !ok:
			listener.Close()
			return errors.New("init sent a listener that is not TCP")
		case i == 0:
			s.QueryStreams = tcp
		case i%2 == 1:
			s.Granted = append(s.Granted, tcp)
		default:
			s.Refused = append(s.Refused, tcp)
		}
	}
	return nil
}

// Close closes every socket.
func (s *Sockets) Close() {
	for _, conn := range s.Queries {
		conn.Close()
	}
	if s.QueryStreams != nil {
		s.QueryStreams.Close()
	}
	for _, listener := range append(s.Granted[:len(s.Granted):len(s.Granted)], s.Refused...) {
		listener.Close()
	}
	if s.Dialer != nil {
		s.Dialer.Close()
	}
}

// Destination returns the address that a redirected connection was made to.
func Destination(conn *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return to, err
	}
	// The option has the same number in both families, and the port has the same offset.
	level, start, end := unix.SOL_IPV6, 8, 24
	if conn.LocalAddr().(*net.TCPAddr).IP.To4() != nil {
		level, start, end = unix.SOL_IP, 4, 8
	}
	var sockaddr [unix.SizeofSockaddrInet6]byte
	var errno unix.Errno
	size := uint32(len(sockaddr))
	if err := raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, uintptr(level), unix.SO_ORIGINAL_DST,
			uintptr(unsafe.Pointer(&sockaddr)), uintptr(unsafe.Pointer(&size)), 0)
	}); err != nil {
		return to, err
	}
	if errno != 0 {
		return to, os.NewSyscallError("getsockopt SO_ORIGINAL_DST", errno)
	}
	addr, _ := netip.AddrFromSlice(sockaddr[start:end])
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(sockaddr[2:])), nil
}
