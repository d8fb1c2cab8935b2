package netio_test

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// The option reads as 0 while the kernel delays a socket's acknowledgements.
func TestQuickAckConnStopsDelayingBeforeItWaits(t *testing.T) {
	listener, _ := netlab.Listen(t, "127.0.0.1")
	conn, err := net.Dial("tcp", listener.Addr().String())
	lab.Check(t, err)
	defer conn.Close()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	lab.Check(t, err)
	lab.Check(t, conn.SetReadDeadline(time.Now()))
	for want, reader := range []net.Conn{conn, netio.QuickAckConn{Conn: &netio.ReplayConn{Conn: conn}}} {
		lab.Check(t, raw.Control(func(fd uintptr) {
			lab.Check(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0))
			_, _ = reader.Read(make([]byte, 1))
			if got, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK); got != want {
				t.Errorf("after a read from %T the option is %d, %v", reader, got, err)
			}
		}))
	}
}
