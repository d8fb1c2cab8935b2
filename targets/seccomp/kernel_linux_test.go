//go:build cgo

package seccomp

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

// underBubblewrap runs a command with the filter, a read-only view of the machine and no
// network, in an empty /tmp.
func underBubblewrap(t *testing.T, p *policy.Policy, command ...string) string {
	t.Helper()
	code, err := Filter(p, bundle.Arch(runtime.GOARCH))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "filter.bpf")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	cmd := exec.Command(lab.Program(t, "bwrap"), append(strings.Fields(
		"--unshare-all --as-pid-1 --die-with-parent --new-session --ro-bind / / --dev /dev --tmpfs /tmp --chdir /tmp --setenv HOME /tmp --seccomp 3"), command...)...)
	cmd.ExtraFiles = []*os.File{file}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
	return string(out)
}

func syscallRules(names ...string) (rules []policy.SyscallRule) {
	for _, name := range names {
		rules = append(rules, policy.SyscallRule{Name: name})
	}
	return rules
}

var spawning = []policy.CapabilityRule{{Name: policy.SpawnProcess}}

func TestKernelEnforcesTheFilter(t *testing.T) {
	script, err := os.ReadFile("testdata/probe.py")
	if err != nil {
		t.Fatal(err)
	}
	policies := []*policy.Policy{
		{},
		{Capabilities: spawning, Programs: []policy.Program{}, Syscalls: policy.Syscalls{
			Allow: syscallRules("@debug", "@namespaces", "ioctl", "socket", "clone3", "@files", "chmod"),
			Deny:  syscallRules("fchmodat"),
		}},
	}
	want := map[string][2]string{
		"thread":         {"ok", "ok"},
		"fork":           {"EPERM", "ok"},
		"clone3":         {"ENOSYS", "ENOSYS"},
		"openat2":        {"ENOSYS", "ENOSYS"},
		"unknown":        {"ENOSYS", "ENOSYS"},
		"ptrace":         {"EPERM", "ESRCH"},
		"unshare":        {"EPERM", "ok"},
		"chmod":          {"ok", "EPERM"},
		"chmod-setuid":   {"EPERM", "EPERM"},
		"fchmodat2-suid": {"EPERM", "EPERM"},
		"create":         {"ok", "ok"},
		"create-setgid":  {"EPERM", "EPERM"},
		"inet":           {"ok", "ok"},
		"netlink-route":  {"ok", "ok"},
		"netlink-audit":  {"EPERM", "EPERM"},
		"vsock":          {"EPERM", "EPERM"},
		"ioctl":          {"ENOTTY", "ENOTTY"},
		"tiocsti":        {"EPERM", "EPERM"},
		"tiocsti-high":   {"EPERM", "EPERM"},
		"limit-own":      {"ok", "ok"},
		"limit-read":     {"ok", "ok"},
		"limit-by-pid":   {"EPERM", "EPERM"},
		"memfd":          {"ok", "EPERM"},
	}
	for i, p := range policies {
		out := underBubblewrap(t, p, "/usr/bin/python3", "-c", string(script))
		for name, actions := range want {
			if !strings.Contains("\n"+out, "\n"+name+" "+actions[i]+"\n") {
				t.Errorf("policy %d: want %s %s, in\n%s", i, name, actions[i], out)
			}
		}
	}
}

func TestToolsWorkUnderTheDefault(t *testing.T) {
	p := &policy.Policy{Capabilities: spawning}
	for name, script := range map[string]string{
		"gcc":     `echo 'int puts(const char *); int main() { return !puts("42"); }' | gcc -x c - && ./a.out`,
		"git":     `git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m 42 && git log --format=%s`,
		"node":    `node -p 'require("child_process").execSync("echo 42").toString()'`,
		"python3": `/usr/bin/python3 -c 'import multiprocessing as m; print(m.Pool(2).apply(abs, [-42]))'`,
	} {
		lab.Program(t, name)
		if out := underBubblewrap(t, p, "sh", "-c", script); strings.TrimSpace(out) != "42" {
			t.Errorf("%s printed %q", name, out)
		}
	}
}
