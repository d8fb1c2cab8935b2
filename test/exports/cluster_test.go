//go:build linux && cluster

package exports

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// cluster is an API server and its etcd, on loopback.
type cluster struct {
	*lab.Box
	server string
}

func freePort(t testing.TB) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func (c cluster) daemon(name string, args ...string) {
	log, err := os.Create(filepath.Join(c.Base, name+".log"))
	lab.Check(c.T, err)
	cmd := c.Command(lab.Program(c.T, name), args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = log, log, syscall.SIGKILL
	lab.Check(c.T, cmd.Start())
	c.T.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), log.Close()
		if text := c.Read(log.Name()); c.T.Failed() {
			c.T.Logf("%s: %s", name, text[max(0, len(text)-1500):])
		}
	})
}

func startCluster(b *lab.Box) cluster {
	etcd, peer, port := fmt.Sprint("http://127.0.0.1:", freePort(b.T)), fmt.Sprint("http://127.0.0.1:", freePort(b.T)), freePort(b.T)
	c := cluster{b, fmt.Sprint("https://127.0.0.1:", port)}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	lab.Check(b.T, err)
	keyFile := b.Write("~/accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	c.daemon("etcd", "--data-dir", b.Path("~/etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	c.daemon("kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "192.0.2.0/24",
		"--cert-dir", b.Path("~/certs"), "--token-auth-file", b.Write("~/tokens", "test,admin,1,system:masters\n"), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://example.com", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--enable-admission-plugins", "PodSecurity")
	for deadline := time.Now().Add(5 * time.Minute); !b.Exists("~/certs/apiserver.crt") || c.kubectl("", "get", "--raw", "/readyz").Exit != 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			b.T.Fatal("the API server does not start")
		}
	}
	return c
}

func (c cluster) kubectl(input string, args ...string) lab.Outcome {
	c.T.Helper()
	cmd := c.Command(lab.Program(c.T, "kubectl"), append([]string{"--server", c.server, "--token", "test", "--certificate-authority", c.Path("~/certs/apiserver.crt")}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return c.Finish(cmd)
}

func (c cluster) namespace(name, level string) {
	c.kubectl("", "create", "namespace", name).Exits(0)
	c.kubectl("", "label", "namespace", name, "pod-security.kubernetes.io/enforce="+level, "pod-security.kubernetes.io/warn="+level).Exits(0)
	c.kubectl("", "-n", name, "create", "serviceaccount", "default").Exits(0)
}

// run applies a manifest, and then creates the pod as the Job controller would.
func (c cluster) run(namespace, manifest string) lab.Outcome {
	c.T.Helper()
	applied := c.kubectl(manifest, "-n", namespace, "apply", "--validate=strict", "-f", "-", "-o", "name").Exits(0)
	job := applied.Stdout[strings.Index(applied.Stdout, "job.batch/"):]
	var pod map[string]json.RawMessage
	lab.Check(c.T, json.Unmarshal([]byte(c.kubectl("", "-n", namespace, "get", strings.TrimSpace(job), "-o", "jsonpath={.spec.template}").Exits(0).Stdout), &pod))
	pod["apiVersion"], pod["kind"] = []byte(`"v1"`), []byte(`"Pod"`)
	pod["metadata"] = append([]byte(`{"generateName":"pod-",`), pod["metadata"][1:]...)
	text, err := json.Marshal(pod)
	lab.Check(c.T, err)
	captureCreate := c.kubectl(string(text), "-n", namespace, "create", "--validate=strict", "-f", "-", "-o", "json")
	captureCreate.Stderr = applied.Stderr + captureCreate.Stderr
	return captureCreate
}

func TestAPIServer(t *testing.T) {
	c := startCluster(ownBox(t))
	c.namespace("strict", "restricted")
	for _, file := range examples(c.Box) {
		c.run("strict", string(exportFile(c.Box, "kubernetes", file, "--claim", "work").read("job.yaml"))).Exits(0).Quiet()
	}

	for isolation, class := range map[string]string{"gvisor": "gvisor", "microvm": "kata"} {
		e := exportFile(c.Box, "kubernetes", c.Write("~/"+class+".sbx", `policy "`+class+`" { isolation = "`+isolation+`" }`))
		if outcome := c.run("strict", string(e.read("job.yaml"))); outcome.Exit == 0 {
			t.Errorf("a pod is made without the class %s", class)
		}
		c.kubectl("", "apply", "--validate=strict", "-f", e.path("runtimeclass.yaml")).Exits(0).Quiet()
		c.run("strict", string(e.read("job.yaml"))).Exits(0).Quiet().Shows(`"runtimeClassName": "` + class + `"`)
	}

	odd := c.Write("~/odd.sbx", "policy "+hcl("Odd "+oddName)+" {\n"+allCapabilities+"paths { write = ["+hcl("./"+oddName)+"] }\nenv { set = { ODD = "+hcl(oddValue)+` } }
		egress "a" {
			hosts = ["*", "10.0.0.0/8", "fd00::/64"]
			ports = [80, "8000-8100"]
		}
		network { deny = ["10.1.0.0/16", "203.0.113.7"] }
	}`)
	e := exportFile(c.Box, "kubernetes", odd, "--", "echo", oddValue)
	var pod struct {
		Spec struct {
			Containers []struct {
				Command      []string
				Env          []struct{ Name, Value string }
				VolumeMounts []struct{ SubPath string }
			}
		}
	}
	lab.Check(t, json.Unmarshal([]byte(c.run("strict", string(e.read("job.yaml"))).Exits(0).Quiet().Stdout), &pod))
	// The kubelet reads $$ as $.
	want := strings.ReplaceAll(oddValue, "$", "$$")
	if got := fmt.Sprint(pod.Spec.Containers); strings.Count(got, want) != 2 || !strings.Contains(got, "{"+oddName+"}") {
		t.Errorf("the pod has %s", got)
	}

	// Check that validation and admission are enabled: each must refuse a bad manifest.
	job := string(exportOf(c.Box, "kubernetes", "").read("job.yaml"))
	c.kubectl(strings.Replace(job, "readOnlyRoot", "readonlyRoot", 1), "-n", "strict", "apply", "--validate=strict", "-f", "-").Fails().Says("unknown field")
	c.run("strict", strings.Replace(job, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", 1)).Fails().Says("violates PodSecurity")

	c.namespace("usual", "baseline")
	c.run("usual", documentedJob(t)).Fails().Says("violates PodSecurity")
	c.namespace("sandboxes", "privileged")
	c.Sbxc("compile", examples(c.Box)[0], "-o", "agent.bundle").Exits(0)
	c.kubectl("", "-n", "sandboxes", "create", "configmap", "agent-bundle", "--from-file", "agent.bundle").Exits(0)
	c.run("sandboxes", documentedJob(t)).Exits(0).Quiet().Shows(`"procMount": "Unmasked"`).Shows(`"hostUsers": false`)
}
