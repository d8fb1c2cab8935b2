package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// fillAndExit sends until every buffer on the way is full, and prints how much that was.
const fillAndExit = `python3 -c '
import socket
conn, total = socket.create_connection(("127.0.0.1", %d), timeout=0.2), 0
try:
    while True: total += conn.send(b"x" * 65536)
except socket.timeout: print(total)'`

func TestUploadIsDeliveredAfterTheCommandExits(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		type upload struct {
			size int64
			err  error
		}
		start, got := make(chan struct{}, 1), make(chan upload, 1)
		port := netlab.ServeTCP(t, func(conn *net.TCPConn) {
			<-start
			size, err := io.Copy(io.Discard, conn)
			got <- upload{size, err}
		})
		body := anyNetwork + fmt.Sprintf("egress \"raw\" {\nhosts = [\"localhost\"]\nports = [%d]\nprotocol = \"tcp\"\n}\n", port)

		time.AfterFunc(2*time.Second, func() { start <- struct{}{} })
		outcome := online(b, body, nil, fillAndExit, port).Exits(0).Quiet()
		outcome.Prints(fmt.Sprintln((<-got).size))

		online(b, body+`quota { timeout = "2s" }`, nil, fillAndExit, port).Says("the rest could not be delivered")
		start <- struct{}{}
		if cut := <-got; !errors.Is(cut.err, syscall.ECONNRESET) {
			t.Errorf("past the timeout the server read %d bytes, and then %v", cut.size, cut.err)
		}
	})
}
