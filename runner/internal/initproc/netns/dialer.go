package netns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Dialer lets the supervisor connect to servers inside the namespace. A socket belongs to the
// namespace in which it was created, so the supervisor sends an address family, init creates a
// socket and passes it back, and the supervisor connects it.
type Dialer struct {
	mu   sync.Mutex
	conn *net.UnixConn
}

// startSocketServer starts init's side of a [Dialer], and returns the supervisor's end.
func startSocketServer() (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	go serveSockets(pair[0])
	return os.NewFile(uintptr(pair[1]), "dialer"), nil
}

func serveSockets(conn int) {
	defer unix.Close(conn)
	for {
		var domain [1]byte
		if n, err := unix.Read(conn, domain[:]); errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return
		}
		var rights []byte
		fd, err := unix.Socket(int(domain[0]), unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err == nil {
			rights = unix.UnixRights(fd)
		}
		err = unix.Sendmsg(conn, domain[:], rights, nil, unix.MSG_NOSIGNAL)
		if rights != nil {
			unix.Close(fd)
		}
		if err != nil {
			return
		}
	}
}

// Dial connects to a port of the sandbox's loopback, over IPv4 or else IPv6.
func (d *Dialer) Dial(ctx context.Context, port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Control: d.replaceSocket}
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if err == nil {
		return conn, nil
	}
	if conn, err := dialer.DialTCP(ctx, "tcp6", netip.AddrPort{}, netip.AddrPortFrom(netip.IPv6Loopback(), port)); err == nil {
		return conn, nil
	}
	return nil, err
}

// replaceSocket replaces a [net.Dialer]'s new socket with one from the namespace.
func (d *Dialer) replaceSocket(network, _ string, raw syscall.RawConn) error {
	domain := []byte{unix.AF_INET}
	if network == "tcp6" {
		domain[0] = unix.AF_INET6
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.conn.Write(domain); err != nil {
		return err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := d.conn.ReadMsgUnix(domain, control)
	if err != nil {
		return err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return errors.New("init sent no socket")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return err
	}
	defer unix.Close(fds[0])
	failed := raw.Control(func(fd uintptr) { err = unix.Dup3(fds[0], int(fd), unix.O_CLOEXEC) })
	return errors.Join(failed, err)
}

// Close closes the connection to init.
func (d *Dialer) Close() error { return d.conn.Close() }
