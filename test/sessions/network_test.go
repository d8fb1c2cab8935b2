package sessions

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

func TestANetworkDenialBelongsToItsCommand(t *testing.T) {
	eachUser(t, func() {
		lab.Program(t, "python3")
		// Neither policy lets a packet leave the sandbox's namespace.
		for _, body := range []string{editing, strings.Replace(editing, `"full_file"`, `"full_file", "full_network"`, 1) + `egress "api" { hosts = ["api.example.com"] }`} {
			s := open(t, body, runner.Options{})
			bystander := s.start(runner.Command{Args: []string{"sleep", "300"}})
			result, _ := s.run(runner.Command{Args: []string{"python3", "-c", `import socket; socket.create_connection(("other.example.com", 443)).recv(1)`}})
			if len(result.Denials) != 1 || !strings.Contains(result.Denials[0].String(), "other.example.com") {
				t.Errorf("the denials are %v", result.Denials)
			}
			result, _ = s.run(runner.Command{Args: []string{"python3", "-c", `import socket; socket.create_connection(("203.0.113.7", 443)).recv(1)`}})
			bystander.Kill()
			equal(t, "the bystander's denials", len(bystander.Wait().Denials), 0)
			// An eBPF program refuses an address before the proxy sees it, and does not say who asked.
			if whole := s.Close(); whole.Enforcement.EBPF {
				equal(t, "the number of denials for an address", len(result.Denials)+len(whole.Denials), 1)
			} else {
				equal(t, "the number of denials for an address", len(result.Denials), 1)
				equal(t, "the session's denials", len(whole.Denials), 0)
			}
		}
	})
}
