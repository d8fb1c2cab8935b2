//go:build linux && cluster

package cluster

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// testReplicas deploys the base with the manual's overlay, and runs E2B's client against it.
func testReplicas(c cluster) {
	acme, globex := rand.Text(), rand.Text()
	tokens := fmt.Sprintf("acme sha256:%x\nglobex sha256:%x\n", sha256.Sum256([]byte(acme)), sha256.Sum256([]byte(globex)))
	c.kubectl("create", "secret", "generic", "sbxc", "--from-literal", "tokens="+tokens, "--from-literal", "replica-key="+rand.Text()+rand.Text())
	_, rest, _ := strings.Cut(c.Read(c.checkout("docs/kubernetes.md")), "```yaml\n# overlay/kustomization.yaml\n")
	overlay, _, _ := strings.Cut(rest, "```")
	c.Write("overlay/kustomization.yaml", overlay)
	lab.Check(c.T, os.CopyFS(c.Path("deploy"), os.DirFS(c.checkout("deploy"))))
	c.kubectl("apply", "--validate=strict", "-k", "overlay")
	c.T.Cleanup(func() {
		if c.T.Failed() {
			c.T.Log(c.Finish(c.kubectlCommand("logs", "--selector", "app.kubernetes.io/name=sbxc", "--prefix", "--tail", "40")).Stdout)
		}
	})
	c.kubectl("rollout", "status", "statefulset/sbxc", "--timeout", patience.String())

	e2b := os.Getenv("SBXC_TEST_E2B")
	c.Link("node_modules", filepath.Join(e2b, "node_modules"))
	script := c.Write("replicas.mts", c.Read(c.checkout("test/cluster/testdata/replicas.mts")))
	service := "http://" + c.kubectl("get", "service", "sbxc", "-o", "jsonpath={.spec.clusterIP}") + ":8080"
	node := c.Command(filepath.Join(e2b, "node/bin/node"), "--test-reporter=tap", "--test-force-exit", script)
	node.Env = []string{
		"HOME=" + c.Home, "PATH=" + filepath.Dir(c.program("kubectl")), "KUBECONFIG=" + c.kubeconfig, "NAMESPACE=" + c.namespace,
		"E2B_API_URL=" + service, "E2B_SANDBOX_URL=" + service, "E2B_API_KEY=" + acme, "OTHER_TENANT=" + globex,
	}
	c.T.Log(c.Finish(node).Exits(0).Shows("\nok 1 ").Shows("# fail 0").Stdout)
}
