//go:build e2b

package serve

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// runClient runs a script of testdata with the packages that make test-e2b installs. The servers are all that is on its network.
// The client calls the platform API on one server that launch returns, and the sandbox API on the other.
func runClient(t *testing.T, name string, launch func(*lab.Box) (platform, sandboxes *server)) {
	tools := os.Getenv("SBXC_TEST_E2B")
	if tools == "" {
		t.Fatal("run this test with make test-e2b")
	}
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s, front := launch(b)
		dir := t.TempDir()
		lab.Check(t, os.CopyFS(dir, os.DirFS("testdata")))
		lab.Check(t, os.Symlink(filepath.Join(tools, "node_modules"), filepath.Join(dir, "node_modules")))
		node := exec.Command(filepath.Join(tools, "node/bin/node"), "--test-reporter=tap", filepath.Join(dir, name))
		node.Env = []string{"HOME=" + dir, "E2B_API_URL=" + s.url, "E2B_SANDBOX_URL=" + front.url, "E2B_API_KEY=" + acme}
		output, err := node.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s\n%s", err, output, b.Read(s.log))
		}
		contains(t, string(output), "\nok 1 ", "# fail 0")
		equal(t, "the workspaces that are left", len(s.workspaces()), 0)
	})
}

func alone(b *lab.Box) (platform, sandboxes *server) {
	s := start(b)
	return s, s
}

func TestE2BClient(t *testing.T) { runClient(t, "client.mts", alone) }

func TestE2BAgentFramework(t *testing.T) { runClient(t, "agent.mts", alone) }

func TestE2BClientThroughAnotherReplica(t *testing.T) {
	runClient(t, "client.mts", func(b *lab.Box) (platform, sandboxes *server) {
		return startReplica(b, 0, "--workspaces", b.Path("~/.local/state/sbxc-workspaces")), startReplica(b, 1)
	})
}
