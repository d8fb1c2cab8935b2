package sessions

import (
	"io"
	"testing"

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

		ready, stdout := io.Pipe()
		s.start(runner.Command{Stdout: stdout, Args: []string{"python3", "-c", `import socket
server = socket.create_server(("127.0.0.1", 3000))
print(flush=True)
c, _ = server.accept()
c.sendall(c.recv(1) * 5000)
c.recv(1)`}})
		_, err = ready.Read(make([]byte, 1))
		lab.Check(t, err)
		conn, err := s.Dial(t.Context(), 3000)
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
