package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func TestBudgetsStopTheRun(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		var received atomic.Int64
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			received.Add(n)
			_, _ = w.Write(make([]byte, 100_000))
		})
		fiveRounds := []string{"sh", "-c", "for i in 1 2 3 4 5; do head -c 100000 /dev/zero | curl -so /dev/null --data-binary @- " + site.URL + "; done"}
		for _, rule := range []string{site.Egress("api", ""), site.Egress("api", `methods = ["POST"]`)} {
			outcome, result := reported(b, anyNetwork+rule, site.Flags, fiveRounds...)
			if outcome.Exits(0); min(result.Usage.Upload, result.Usage.Download) < 500_000 || max(result.Usage.Upload, result.Usage.Download) > 550_000 {
				t.Errorf("the report counts %+v", result.Usage)
			}
			for _, quota := range []policy.QuotaName{policy.QuotaDownload, policy.QuotaUpload} {
				received.Store(0)
				outcome, result := reported(b, anyNetwork+rule+fmt.Sprintf(`quota { %s = "250KB" }`, quota), site.Flags, fiveRounds...)
				outcome.Exits(137).Says(fmt.Sprintf(`sbxc: stopped: %s reached quota.%[1]s = "250KB" (`, quota))
				if result.Cause != runner.OverQuota || result.Quota != quota || quota == policy.QuotaUpload && received.Load() > 250_000 {
					t.Errorf("the server got %d bytes, and the report is %+v", received.Load(), result)
				}
			}
		}
	})
}

func TestConnectionsAtOnce(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		port := netlab.ServeTCP(t, func(conn *net.TCPConn) {
			fmt.Fprint(conn, "open")
			_, _ = io.Copy(io.Discard, conn)
		})
		body := anyNetwork + fmt.Sprintf("egress \"host\" {\nhosts = [\"localhost\"]\nports = [%d]\nprotocol = \"tcp\"\n}\nquota { connections = 2 }", port)
		b.Run(body, "python3", "-c", `
import socket, sys
def connect():
    try:
        s = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        print(s.recv(4).decode())
        return s
    except ConnectionResetError:
        print("reset")
held = [connect() for _ in range(3)]
held[0].shutdown(socket.SHUT_WR); held[0].recv(1)
connect()`, fmt.Sprint(port)).Prints("open\nopen\nreset\nopen\n").Says("open connections reached quota.connections = 2")
	})
}

func TestSupervisorStaysSmallOverAGigabyte(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, func(w http.ResponseWriter, _ *http.Request) {
			piece := make([]byte, 1e6)
			for range 1000 {
				_, _ = w.Write(piece)
			}
		})
		cmd := b.Sandboxed(readNetwork+slowClientQuota+site.Egress("api", ""), site.Flags, "sh", "-ec",
			"size=$(curl -sSo /dev/null -w %{size_download} --http1.1 "+site.URL+"); test $size = 1000000000; echo; cat")
		defer startAndWaitReady(t, cmd)()
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		lab.Check(t, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes int
		if _, err := fmt.Sscan(peak, &kilobytes); err != nil || kilobytes > 64<<10 {
			t.Errorf("the supervisor grew to %d KiB, %v", kilobytes, err)
		}
	})
}

func TestEBPFIsActiveForRoot(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		newMockInternet(b)
		root := b.UID == 0
		outcome, result := reported(b, anyNetwork+webRule(`"`+publicAddress+`"`), nil, "python3", "-c", fmt.Sprintf(`
import socket
for address in %q, %q:
    try:
        s = socket.create_connection((address, 80)); s.sendall(b"GET / HTTP/1.1\r\nHost: %%s\r\n\r\n" %% address.encode()); print(s.recv(12).decode())
    except OSError as e:
        print(type(e).__name__)`, publicAddress, privateAddress))
		// Only the cgroup's program can refuse the call itself.
		if outcome.Shows("HTTP/1.1 200\n"); result.Enforcement.EBPF != root || strings.Contains(outcome.Stdout, "PermissionError") != root {
			t.Errorf("eBPF is reported as %t, and the workload saw\n%s", result.Enforcement.EBPF, outcome.Stdout)
		}
		if !slices.ContainsFunc(result.Denials, func(d runner.Denial) bool { return d.Access.String() == "connect "+privateAddress+":80" }) {
			t.Errorf("the denials are %v", result.Denials)
		}
	})
}

func TestEBPFLetsGrantedDevicesOpen(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, true)
	// This is /dev/zero, which the device program knows only under the system base.
	b.Host("mknod ~/zero c 1 5")
	const system = anyFiles + "system = false\npaths {\nexecute = [\"/usr\", \"/lib\", \"/lib64\"]\n%s = [\"~/zero\", \"/dev/urandom\"]\n}"
	head := []string{"/usr/bin/head", "-qc1", b.Path("~/zero"), "/dev/urandom"}
	outcome, result := reported(b, fmt.Sprintf(system, "write"), nil, head...)
	// Before ABI 5, Landlock cannot let a device be read and not controlled.
	if result.Enforcement.LandlockABI < 5 {
		b.Run(fmt.Sprintf(system, "read"), head...).Exits(125).Says("cannot refuse ioctl")
	} else {
		outcome, result = reported(b, fmt.Sprintf(system, "read"), nil, head...)
	}
	if outcome.Exits(0); !result.Enforcement.EBPF || len(outcome.Stdout) != 2 {
		t.Errorf("read %q under %+v", outcome.Stdout, result.Enforcement)
	}
}
