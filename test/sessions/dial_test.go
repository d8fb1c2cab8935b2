package sessions

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func TestDialBindsNothingAndCountsAgainstTheQuotas(t *testing.T) {
	lab.Program(t, "python3")
	eachUser(t, func() {
		s := open(t, `capabilities = ["full_network"]
network { listen = [3000] }
quota { upload = "1000B" }`, runner.Options{Ports: runner.NoPorts})
		_, err := s.Port(3000)
		equal(t, "the port has an address on the host", err == nil, false)
		_, err = s.Dial(t.Context(), 3001)
		equal(t, "a port outside network.listen is reached", err == nil, false)

		s.start(runner.Command{Args: []string{"python3", "-c", `import socket
c, _ = socket.create_server(("127.0.0.1", 3000)).accept()
c.sendall(c.recv(1) * 5000)
c.recv(1)`}})
		var conn net.Conn
		for deadline := time.Now().Add(30 * time.Second); conn == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			conn, err = s.Dial(t.Context(), 3000)
		}
		lab.Check(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "x")
		lab.Check(t, err)
		received, _ := io.ReadAll(conn)
		equal(t, "the bytes received", len(received), 1000)
		result := s.Wait()
		equal(t, "the quota that ended the session", result.Quota, policy.QuotaUpload)
		equal(t, "the download", result.Usage.Download, 1)
	})
}
