//go:build linux && cluster

package cluster

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// The cluster's addresses. scripts/qemu/node and testdata/node repeat them.
const (
	controlAddress = "192.0.2.1"
	nodeAddress    = "192.0.2.2"
	podRange       = "198.51.100.0/24"
	serviceRange   = "203.0.113.0/24"
)

// patience bounds each wait. The node is emulated, and may share its processors.
const patience = 10 * time.Minute

type cluster struct {
	*lab.Box
	// tools is the directory that make test-cluster fills.
	tools, kubeconfig, namespace string
}

func (c cluster) program(name string) string { return filepath.Join(c.tools, "programs/bin", name) }

// checkout returns the absolute path of a file of the checkout.
func (c cluster) checkout(name string) string {
	path, err := filepath.Abs(filepath.Join("../..", name))
	lab.Check(c.T, err)
	return path
}

func (c cluster) sbxc(args ...string) lab.Outcome {
	c.T.Helper()
	return c.Finish(c.Command(c.checkout("dist/sbxc-linux-"+runtime.GOARCH), args...))
}

// daemon runs a program until the test ends, and returns the path of its log.
func (c cluster) daemon(program string, args ...string) string {
	log, err := os.Create(filepath.Join(c.Base, filepath.Base(program)+".log"))
	lab.Check(c.T, err)
	cmd := c.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = log, log, syscall.SIGKILL
	lab.Check(c.T, cmd.Start())
	c.T.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), log.Close()
		if text := c.Read(log.Name()); c.T.Failed() {
			c.T.Logf("%s: %s", program, text[max(0, len(text)-3000):])
		}
	})
	return log.Name()
}

func (c cluster) await(what string, holds func() bool) {
	c.T.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Second) {
		if time.Now().After(deadline) {
			c.T.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c cluster) kubectlCommand(args ...string) *exec.Cmd {
	return c.Command(c.program("kubectl"), append([]string{"--kubeconfig", c.kubeconfig, "--namespace", c.namespace}, args...)...)
}

// kubectl returns the output of a command that must succeed.
func (c cluster) kubectl(args ...string) string {
	c.T.Helper()
	return c.Finish(c.kubectlCommand(args...)).Exits(0).Stdout
}

func (c cluster) apply(manifest string) {
	c.T.Helper()
	cmd := c.kubectlCommand("apply", "--validate=strict", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	c.Finish(cmd).Exits(0)
}

// in returns the cluster as a subtest sees it: with a box and a namespace of its own, at a Pod Security level.
func (c cluster) in(t *testing.T, namespace, level string) cluster {
	c.Box, c.namespace = lab.NewBox(t, true), namespace
	c.kubectl("create", "namespace", namespace)
	c.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce="+level)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Finish(c.kubectlCommand("get", "pods,events")).Stdout)
		}
	})
	return c
}

func startControlPlane(b *lab.Box) cluster {
	c := cluster{Box: b, tools: os.Getenv("SBXC_TEST_CLUSTER"), namespace: "default"}
	if c.tools == "" {
		b.T.Fatal("run this test with make test-cluster")
	}
	// This call fails outside the test's own network namespace.
	netlab.AddAddresses(b.T)
	b.Host(fmt.Sprintf(`PATH=$PATH:/usr/sbin; ip tuntap add node mode tap; ip address add %s/24 dev node; ip link set node up
		for range in %s %s; do ip route add $range via %s; done`, controlAddress, podRange, serviceRange, nodeAddress))

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	lab.Check(b.T, err)
	keyFile := b.Write("~/accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	token := rand.Text()
	c.daemon(c.program("etcd"), "--data-dir", b.Path("~/etcd"))
	c.daemon(c.program("kube-apiserver"), "--etcd-servers", "http://127.0.0.1:2379", "--bind-address", controlAddress, "--advertise-address", controlAddress,
		"--service-cluster-ip-range", serviceRange, "--cert-dir", b.Path("~/certs"), "--kubelet-preferred-address-types", "InternalIP",
		// This etcd sends no progress notices, without which a read from the watch cache waits until it times out.
		"--watch-cache=false",
		"--token-auth-file", b.Write("~/tokens", token+",admin,1,system:masters\n"), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://example.com", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	// The server writes its key after its certificate.
	c.await("the API server has a certificate", func() bool { return b.Exists("~/certs/apiserver.key") })
	c.kubeconfig = b.Path("~/kubeconfig")
	c.kubectl("config", "set-cluster", "test", "--server", "https://"+controlAddress+":6443", "--embed-certs", "--certificate-authority", b.Path("~/certs/apiserver.crt"))
	c.kubectl("config", "set-credentials", "admin", "--token", token)
	c.kubectl("config", "set-context", "test", "--cluster", "test", "--user", "admin")
	c.kubectl("config", "use-context", "test")
	c.await("the API server is ready", func() bool { return c.Finish(c.kubectlCommand("get", "--raw", "/readyz")).Exit == 0 })

	common := []string{"--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port", "0"}
	c.daemon(c.program("kube-scheduler"), common...)
	c.daemon(c.program("kube-controller-manager"), append(common, "--node-monitor-grace-period", patience.String())...)
	c.daemon(c.program("coredns"), "-conf", b.Write("~/Corefile", ". {\nkubernetes cluster.local {\nkubeconfig "+c.kubeconfig+" test\n}\n}\n"))
	return c
}
