//go:build linux

package exports

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"go.yaml.in/yaml/v3"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// documentedJob returns the manifest that the manual shows for running sbxc inside a pod.
func documentedJob(t testing.TB) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/kubernetes.md")
	lab.Check(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	manifest, _, _ := strings.Cut(rest, "```")
	return manifest
}

// podContainer is the part of the manual's container that is passed to a runtime.
type podContainer struct {
	Command      []string
	WorkingDir   string `yaml:"workingDir"`
	Env          []struct{ Name, Value string }
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	SecurityContext struct {
		ProcMount string `yaml:"procMount"`
	} `yaml:"securityContext"`
}

// podSpec builds the OCI configuration as the kubelet would. The image is the machine's
// /usr, plus sbxc.
func podSpec(b *lab.Box, c podContainer, volumes map[string]string, command []string) *specs.Spec {
	root := b.Dir(b.Base)
	b.Host("cd " + root + " && for name in bin sbin lib lib64; do ln -s usr/$name $name; done")
	// runc requires root in the mapping, and the pod has a range of other users too.
	mapping := []specs.LinuxIDMapping{{HostID: 200000, Size: 65536}}
	config := &specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{
			User: specs.User{UID: 1000, GID: 1000}, Cwd: c.WorkingDir, NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
			Args: slices.Concat(c.Command[:slices.Index(c.Command, "--")+1], command), Env: []string{"PATH=/opt:/usr/bin"},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666"}},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro", "nosuid", "nodev", "noexec"}},
			{Destination: "/usr", Type: "bind", Source: "/usr", Options: []string{"rbind", "ro"}},
			{Destination: "/opt/sbxc", Type: "bind", Source: lab.Sbxc(b.T), Options: []string{"bind", "ro"}},
		},
		Linux: &specs.Linux{UIDMappings: mapping, GIDMappings: mapping},
	}
	for _, kind := range []specs.LinuxNamespaceType{"user", "mount", "pid", "ipc", "uts", "network", "cgroup"} {
		config.Linux.Namespaces = append(config.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
	for _, v := range c.Env {
		config.Process.Env = append(config.Process.Env, v.Name+"="+v.Value)
	}
	for _, m := range c.VolumeMounts {
		if volumes[m.Name] == "" {
			volumes[m.Name] = b.Dir(b.Base)
		}
		b.Host("chown -R 201000:201000 " + volumes[m.Name] + " && chmod 777 " + volumes[m.Name])
		mode := "rw"
		if m.ReadOnly {
			mode = "ro"
		}
		config.Mounts = append(config.Mounts, specs.Mount{
			Destination: m.MountPath, Type: "bind", Source: volumes[m.Name], Options: []string{"bind", mode},
		})
	}
	if c.SecurityContext.ProcMount != "Unmasked" {
		config.Linux.MaskedPaths, config.Linux.ReadonlyPaths = []string{"/proc/keys", "/proc/timer_list"}, []string{"/proc/sys"}
	}
	lab.Check(b.T, os.Chown(root, 200000, 200000))
	return config
}

func TestSbxcInThePodClosesTheGaps(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, true)
	var job struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []podContainer }
			}
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(documentedJob(t)), &job))
	c := job.Spec.Template.Spec.Containers[0]

	b.Write("./.env", "secret\n")
	b.Write("./a.txt", "secret\n")
	volumes := map[string]string{"workspace": b.Workspace, "bundle": filepath.Join(b.Base, "bundle")}
	b.Sbxc("compile", "-o", volumes["bundle"], b.Policy(`capabilities = ["file_read", "file_write", "network_read", "spawn_process"]
		paths {
			write = ["./"]
			deny  = ["**/.env"]
		}
		egress "a" {
			hosts = ["localhost"]
			ports = [8000]
		}`)).Exits(0)
	run := func(edit func(*specs.Spec), script string) lab.Outcome {
		config := podSpec(b, c, volumes, []string{"sh", "-c", script})
		edit(config)
		text, err := json.Marshal(config)
		lab.Check(t, err)
		dir := filepath.Dir(b.Write(filepath.Join(b.Dir(b.Base), "config.json"), string(text)))
		return b.Finish(b.Command(lab.Program(t, "runc"), "--root", filepath.Join(b.Base, "runc"), "run", "--bundle", dir, "sbxc-test-"+rand.Text()))
	}

	// The server runs next to sbxc, on the pod's own loopback.
	withServer := func(config *specs.Spec) {
		const server = `busybox httpd -p 127.0.0.1:8000 -h /home/user/project && exec "$@"`
		config.Process.Args = append([]string{"sh", "-c", server, "sh"}, config.Process.Args...)
	}
	works := []string{"grep secret a.txt", "echo > new", "curl -f localhost:8000/a.txt"}
	script := attempts(slices.Concat(works, []string{"grep secret .env", "rm a.txt", "curl example.org"})...)
	run(withServer, script+"curl -s -o /dev/null -w %{http_code} -d x localhost:8000/a.txt").Prints(lines(works...) + fmt.Sprint(http.StatusForbidden))

	run(func(config *specs.Spec) {
		refusal := specs.LinuxSyscall{Names: []string{"clone"}, Action: specs.ActErrno, Args: []specs.LinuxSeccompArg{{Op: specs.OpMaskedEqual, Value: 0x10000000, ValueTwo: 0x10000000}}}
		absence := specs.LinuxSyscall{Names: []string{"clone3"}, Action: specs.ActErrno, ErrnoRet: new(uint(38))}
		config.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{refusal, absence}}
	}, "echo ran").Exits(125).Says("namespace").Hides("ran\n")
	c.SecurityContext.ProcMount = ""
	run(func(*specs.Spec) {}, "echo ran").Exits(125).Says("/proc").Hides("ran\n")
}
