package netio

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// maxPollInterval bounds the pause between two looks at a socket's queue. The kernel has no
// event for a send queue that has become empty.
const maxPollInterval = 20 * time.Millisecond

// Socket returns the TCP socket beneath a connection's layers, or nil if there is none.
func Socket(conn net.Conn) *net.TCPConn {
	for {
		switch layer := conn.(type) {
		case *net.TCPConn:
			return layer
		case interface{ NetConn() net.Conn }:
			conn = layer.NetConn()
		default:
			return nil
		}
	}
}

// control calls f with a connection's descriptor, unless the connection is closed.
func control(conn net.Conn, f func(fd int)) {
	if socket := Socket(conn); socket != nil {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) }) // fails only on a closed socket
		}
	}
}

// State is what the kernel knows of a socket.
type State struct {
	// Established is set until either side has closed. Ended is set once nothing more can be
	// sent, as after a reset.
	Established, Ended bool
	// Unread counts the bytes that wait to be read, and Unsent those that wait to be sent.
	Unread, Unsent int
	// SinceSent and SinceReceived are how long ago data last moved.
	SinceSent, SinceReceived time.Duration
}

// StateOf returns the state of a connection's socket. It reports false if that is closed.
func StateOf(conn net.Conn) (state State, open bool) {
	control(conn, func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if open = err == nil; open {
			unread, _ := unix.IoctlGetUint32(fd, unix.SIOCINQ) // fails only on a listener
			state = State{
				Established: info.State == unix.BPF_TCP_ESTABLISHED, Ended: info.State == unix.BPF_TCP_CLOSE,
				Unread: int(unread), Unsent: int(info.Notsent_bytes),
				SinceSent:     time.Duration(info.Last_data_sent) * time.Millisecond,
				SinceReceived: time.Duration(info.Last_data_recv) * time.Millisecond,
			}
		}
	})
	return state, open
}

// AwaitSent waits until the kernel has sent all that was written to a connection. It reports
// false if the connection ends first, or the peer accepts nothing for [HalfOpenTimeout].
func AwaitSent(conn net.Conn) bool {
	for pause := time.Millisecond; ; pause = min(2*pause, maxPollInterval) {
		switch state, open := StateOf(conn); {
		case open && state.Unsent == 0:
			return true
		case !open || state.Ended || state.SinceSent >= HalfOpenTimeout:
			return false
		}
		time.Sleep(pause)
	}
}

// QuickAckConn acknowledges what it has received before it waits for more. Under Nagle's
// algorithm a client sends a small write only once the previous one is acknowledged. Linux
// delays that by 40 ms if there is no reply to carry it, as at the end of a TLS handshake.
type QuickAckConn struct{ net.Conn }

func (c QuickAckConn) Read(p []byte) (int, error) {
	// The kernel resets the option by itself. A failure costs only the delay.
	control(c.Conn, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	return c.Conn.Read(p)
}

// NetConn returns the underlying connection.
func (c QuickAckConn) NetConn() net.Conn { return c.Conn }
