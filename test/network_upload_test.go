package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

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

// A command that exits instead of stopping shows what happens to a Ctrl-Z that comes a moment before its exit.
func TestCtrlZSuspendsTheUploadOfACommandThatIsExiting(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		port := netlab.ServeTCP(t, func(*net.TCPConn) { <-t.Context().Done() })
		body := anyNetwork + fmt.Sprintf("egress \"raw\" {\nhosts = [\"localhost\"]\nports = [%d]\nprotocol = \"tcp\"\n}\n", port)
		s := startShell(b, body+`quota { timeout = "5m" }`)
		const exitAtCtrlZ = `import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGTSTP]); print("sent".upper(), flush=True); s.sigwait([s.SIGTSTP])`
		s.typeKeys("box "+fmt.Sprintf(strings.ReplaceAll(fillAndExit, "print(total)", exitAtCtrlZ), port)+" | cat\n", "SENT")
		s.typeKeys(ctrlZ, "Stopped", "host>")
		s.typeKeys("kill %1; fg\n", "the rest could not be delivered", "host>")
	})
}

func TestTheTerminalsKeysWorkWhileAnUploadDrains(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		port := netlab.ServeTCP(t, func(*net.TCPConn) { <-t.Context().Done() })
		body := anyNetwork + fmt.Sprintf("egress \"raw\" {\nhosts = [\"localhost\"]\nports = [%d]\nprotocol = \"tcp\"\n}\n", port)
		s := startShell(b, body+`quota { timeout = "5m" }`)
		for _, c := range []struct{ pipe, key string }{{"", ctrlC}, {"", "\x1c"}, {" | (trap '' INT; cat)", ctrlC}} {
			s.typeKeys("box "+fmt.Sprintf(strings.ReplaceAll(fillAndExit, "print(total)", `print("sent".upper())`), port)+c.pipe+"\n", "SENT")
			lab.Await(t, "the command has ended, and the terminal sends signals", func() bool {
				modes, err := unix.IoctlGetTermios(int(s.in.Fd()), unix.TCGETS)
				commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
				running := slices.ContainsFunc(commandLines, func(name string) bool {
					line, _ := os.ReadFile(name)
					return bytes.HasPrefix(line, []byte("python3\x00")) && bytes.Contains(line, fmt.Appendf(nil, `"127.0.0.1", %d`, port))
				})
				return err == nil && modes.Lflag&unix.ISIG != 0 && !running
			})
			s.typeKeys(ctrlZ, "Stopped", "host>")
			s.typeKeys("fg\n", "python3")
			lab.Await(t, "the job has the terminal", func() bool {
				group, err := unix.IoctlGetInt(int(s.in.Fd()), unix.TIOCGPGRP)
				return err == nil && group != s.cmd.Process.Pid
			})
			s.typeKeys(c.key, "the rest could not be delivered", "host>")
		}
	})
}
