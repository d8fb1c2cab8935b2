//go:build linux && cluster

package cluster

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// attempts makes a script that prints, for each command, whether it worked.
func attempts(commands ...string) (script string) {
	for _, command := range commands {
		script += fmt.Sprintf("if (%s) >/dev/null 2>&1; then echo 'works: %[1]s'; else echo 'fails: %[1]s'; fi; ", command)
	}
	return script
}

// expectation lists commands that must work, and commands that must fail.
type expectation struct{ works, fails []string }

func (e expectation) script() string { return attempts(e.works...) + attempts(e.fails...) }

func (e expectation) check(c cluster, log string) {
	c.T.Helper()
	for verdict, commands := range map[string][]string{"works": e.works, "fails": e.fails} {
		for _, command := range commands {
			if line := verdict + ": " + command + "\n"; !strings.Contains(log, line) {
				c.T.Errorf("the log lacks %q:\n%s", line, log)
			}
		}
	}
}

// finishJob waits for a Job's only pod, and returns its exit status and its log.
func (c cluster) finishJob(name string) (status, log string) {
	c.T.Helper()
	c.await("the Job "+name+" has ended", func() bool {
		status = c.kubectl("get", "pods", "--selector", "job-name="+name, "-o", "jsonpath={.items[*].status.containerStatuses[0].state.terminated.exitCode}")
		return status != ""
	})
	return status, c.kubectl("logs", "job/"+name)
}

// exportedJob is what compile --target kubernetes has written.
type exportedJob struct{ manifest, profile, profilePath string }

// The seccomp profile denies chmod, which the volume would allow. The claim has out/, and the kubelet makes missing/ for root.
var ofTheExport = expectation{
	works: []string{
		"echo a >out/new", "ls .", "echo a >/tmp/new", "test $(id -u) = 1000", `printenv LITERAL | grep -x ".(HOME)"`,
		"grep -x 268435456 /sys/fs/cgroup/memory.max", `grep -x "100000 100000" /sys/fs/cgroup/cpu.max`,
	},
	fails: []string{"echo a >new", "echo a >missing/new", "echo a >/etc/new", "chmod 600 out/new", "ls /run/secrets/kubernetes.io"},
}

func (c cluster) export() exportedJob {
	file := c.Policy(`capabilities = ["full_file", "spawn_process", "environment_access"]
		paths {
			read  = ["./"]
			write = ["./out/", "./missing/"]
		}
		env { set = { LITERAL = "$(HOME)" } }
		syscalls { deny = ["fchmodat", "fchmodat2"] }
		quota {
			timeout = "10m"
			memory  = "256MiB"
			cpu     = 1
		}`)
	c.sbxc("compile", file, "--target", "kubernetes", "-o", "export", "--image", "registry.example.com/agent:1", "--claim", "work", "--accept-gaps",
		"--", "sh", "-c", ofTheExport.script()).Exits(0)
	job := exportedJob{manifest: c.Read("export/job.yaml"), profile: c.Read("export/seccomp.json")}
	job.profilePath = regexp.MustCompile(`localhostProfile: "?([^"\n]+)`).FindStringSubmatch(job.manifest)[1]
	return job
}

func testExportedJob(c cluster, job exportedJob) {
	c.apply(c.Read(c.checkout("test/cluster/testdata/claim.yaml")))
	c.apply(job.manifest)
	status, log := c.finishJob("test")
	if ofTheExport.check(c, log); status != "0" {
		c.T.Errorf("the Job's status is %s", status)
	}
}

// testSbxcInThePod runs the manual's manifest with another command, and then without each setting that the manual calls necessary.
func testSbxcInThePod(c cluster) {
	c.sbxc("compile", "-o", "agent.bundle", c.Policy(`capabilities = ["full_file", "spawn_process", "network_read"]
		paths {
			write = ["./"]
			deny  = ["./**/.env"]
		}
		egress "api" {
			hosts = ["`+controlAddress+`"]
			ports = [8000]
		}
		quota { timeout = "10m" }`)).Exits(0)
	c.kubectl("create", "configmap", "agent-bundle", "--from-file", "agent.bundle")
	_, rest, _ := strings.Cut(c.Read(c.checkout("docs/kubernetes.md")), "```yaml\n")
	manifest, _, _ := strings.Cut(rest, "```")
	run := func(name, script string, changes ...string) (status, log string) {
		changes = append(changes, "\n  name: agent\n", "\n  name: "+name+"\n", `"make", "test"`, fmt.Sprintf(`"sh", "-c", %q`, script))
		c.apply(strings.NewReplacer(changes...).Replace(manifest))
		return c.finishJob(name)
	}

	// The server accepts every method, and the policy allows only reading.
	const site = controlAddress + ":8000"
	listener, err := net.Listen("tcp", site)
	lab.Check(c.T, err)
	defer listener.Close()
	go func() { _ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	expected := expectation{
		works: []string{"echo a >new", "mkdir sub", "python3 -c pass", "curl -f " + site},
		fails: []string{"echo a >sub/.env", "ls /bundle", "echo a >/etc/new", "unshare --user true", "curl -f -d a " + site},
	}
	status, log := run("agent", expected.script()+"exit 7")
	if expected.check(c, log); status != "7" {
		c.T.Errorf("the Job's status is %s, and its command's was 7", status)
	}
	for _, without := range []struct{ name, from, to, reason string }{
		{"masked", "procMount: Unmasked", "procMount: Default", "/proc"},
		{"filtered", "seccompProfile: { type: Unconfined }", "seccompProfile: { type: RuntimeDefault }", "namespace"},
	} {
		if status, log := run(without.name, "true", without.from, without.to); status != "125" || !strings.Contains(log, without.reason) {
			c.T.Errorf("with %s the status is %s, and the log is:\n%s", without.to, status, log)
		}
	}
}
