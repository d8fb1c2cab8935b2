package test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner"
)

// container runs commands through one OCI runtime.
type container struct {
	*lab.Box
	runtime string
}

func eachRuntime(t *testing.T, test func(*testing.T, container)) {
	t.Helper()
	t.Parallel()
	for _, runtime := range []string{"runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			lab.Program(t, runtime)
			lab.EachUser(t, func(t *testing.T, b *lab.Box) { test(t, container{b, runtime}) })
		})
	}
}

func (c container) flags(more ...string) []string {
	return append([]string{"--runtime", c.runtime}, more...)
}

func (c container) shell(body, script string, flags ...string) lab.Outcome {
	c.T.Helper()
	return c.Finish(c.Sandboxed(body, c.flags(flags...), "sh", "-c", script))
}

func TestRuntimesKeepTheExitStatuses(t *testing.T) {
	eachRuntime(t, func(t *testing.T, c container) {
		outcome, report := reported(c.Box, "", c.flags(), "sh", "-c", "echo out; echo err >&2; exit 3")
		if outcome.Exits(3).Shows("out\n").Says("err\n"); report.Enforcement.Runtime != c.runtime {
			t.Errorf("report: %+v", report)
		}
		if outcome, report = reported(c.Box, "", c.flags(), "sh", "-c", "kill -SEGV $$"); report.Cause != runner.Signalled {
			t.Errorf("report: %+v", report)
		}
		outcome.Exits(139)
		c.Write("./tool", "#!/bin/sh\n")
		c.Finish(c.Sandboxed("", c.flags(), "no-such-program")).Exits(127).Says("command not found")
		c.Finish(c.Sandboxed(editing, c.flags(), "./tool")).Exits(126).Says("no paths.execute entry covers it")
		c.Sbxc("audit", "show").Exits(0).Shows("completed")

		cmd := c.Sandboxed(spawning, c.flags(), "sh", "-c", "trap 'exit 7' TERM; echo up; sleep 60 & wait")
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		lab.Check(t, cmd.Process.Signal(syscall.SIGTERM))
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
			t.Errorf("after SIGTERM: %v", cmd.ProcessState)
		}
		if log := c.Host(fmt.Sprintf("(echo one; %s run --runtime %s %s -- echo two; echo three) > log; cat log", lab.Sbxc(t), c.runtime, c.Policy(""))); log != "one\ntwo\nthree\n" {
			t.Errorf("output to a file: %q", log)
		}
	})
}

// attempts prints y or n for each line of shell, as it succeeds or fails.
func attempts(lines ...string) string {
	return `try() { if (eval "$1") >/dev/null 2>&1; then printf y; else printf n; fi; }; try '` + strings.Join(lines, "'; try '") + "'"
}

func TestRuntimesKeepTheFileRules(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, c container) {
		c.Host(gitIdentity + "git init -q; echo x > .env; echo x > ~/key; mkdir ~/docs; echo x > ~/docs/a; cp /bin/true tool")
		script := attempts("echo > a", "rm a", "cat ~/docs/a", "echo > /tmp/a",
			"cat .env", "cat ~/key", "echo > ~/docs/a", "./tool", "echo > .git/hooks/pre-commit", "mv .git .git2",
			"cat /dev/.sbxc/launch", `cat "/dev/.sbxc/pins$PWD/.env"`, "unshare -U true", "chmod u+s tool")
		c.shell(strings.Replace(checkout, `write = ["./"]`, "\nread = [\"~/docs\"]\nwrite = [\"./\"]\n", 1), script).Prints("yyyynnnnnnnnnn")
		c.shell(anyFiles+"paths {\nwrite = [\"./\", \"~/docs\", \"~/key\"]\nexecute = [\"./\"]\n}", script).Prints("yyyyyyyyyynnnn")
		const keeping = `capabilities = ["file_read", "file_write", "spawn_process"]` + "\n" + `paths { write = ["./"] }`
		c.shell(keeping, attempts("echo > b", "rm b", "mv b c")).Prints("ynn")
		c.shell("", "/bin/true; echo forked").Fails().Hides("forked")
	})
}

func TestARunUnderARuntimeCanBeUndone(t *testing.T) {
	eachRuntime(t, func(t *testing.T, c container) {
		c.Host("mkdir d; echo old > d/a; echo old > b; echo old > c")
		before := tree(c.Box)
		c.shell(guardedBy("")+"\nundo {}", "set -e; echo new > d/a; mv d e; rm b; chmod +x c; ln -s c l; flock n true; sleep 0.05; echo new >> n").Exits(0)
		c.Sbxc("changes").Exits(0).Shows("./b")
		if c.Sbxc("undo").Exits(0); tree(c.Box) != before {
			t.Errorf("undo left\n%s\nof\n%s", tree(c.Box), before)
		}
	})
}

func TestRuntimesSeeLaterMasks(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, c container) {
		c.shell(checkout, `mkdir sub; echo x > sub/.env; for i in $(seq 500); do cat sub/.env >/dev/null 2>&1 || exit 0; sleep 0.01; done; exit 1`).Exits(0)
	})
}

func TestRuntimesKeepTheQuotas(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, c container) {
		const allocate = `exec python3 -c "import time; held = [b'x' * (1 << 20) for _ in range(%d)]; time.sleep(%d)"`
		c.shell(`quota { memory = "64MiB" }`, fmt.Sprintf(allocate, 320, 30)).Exits(137).Says("memory reached quota.memory")
		c.shell(`quota { memory = "64MiB" }`, fmt.Sprintf(allocate, 32, 0)).Exits(0)
		c.shell(`quota { timeout = "1s" }`, "exec sleep 20").Exits(124).Says("time reached quota.timeout")
		const fork = "for i in $(seq %d); do sleep %d & done; wait"
		c.shell(spawning+`quota { processes = 10 }`, fmt.Sprintf(fork, 30, 20)).Exits(137).Says("processes reached quota.processes")
		c.shell(spawning+`quota { processes = 10 }`, fmt.Sprintf(fork, 5, 0)).Exits(0)
		c.shell(spawning+`quota { file_size = "1MB" }`, "head -c 3000000 /dev/zero > /tmp/big").Exits(137).Says("quota.file_size")
	})
}

func TestRuntimesKeepTheProxy(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, c container) {
		site := netlab.NewSite(c.Box, "api.example.com", netlab.TLS, nil)
		body := `capabilities = ["full_network", "spawn_process"]` + "\n" + site.Egress("api", `methods = ["GET"]`)
		c.shell(body, attempts("curl -fsS "+site.URL, "curl -fsS -d x "+site.URL, "curl -fsS https://example.org"), site.Flags...).
			Prints("ynn").Says("denied: POST").Says("denied: connect example.org:443")
	})
}

// gVisor hangs up on a process group in a session of its own, if one member ends while another is stopped.
func TestThrottlingUnderGVisorSendsNoSignal(t *testing.T) {
	const script = `import os, signal
def caught(number, _): print(signal.Signals(number).name, flush=True)
signal.signal(signal.SIGHUP, caught); signal.signal(signal.SIGCONT, caught)
for _ in range(20):
    if os.fork() == 0: os._exit(0)
    os.wait()
    sum(range(2_000_000))
print("done")`
	lab.Program(t, "runsc")
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, spawning+`quota { cpu = 0.2 }`, []string{"--runtime", "runsc"}, "setsid", "--wait", "python3", "-c", script)
		outcome.Exits(0).Prints("done\n")
		if used := report.Usage.User + report.Usage.System; used > report.Usage.Wall*2/3 {
			t.Errorf("used %v of CPU time in %v", used, report.Usage.Wall)
		}
	})
}

func TestIsolationIsNeverWeakened(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const gvisor = `isolation = "gvisor"` + "\n"
		b.Run(gvisor+`syscalls { allow = ["syslog"] }`, "dmesg").Exits(0).Shows("gVisor")
		container{b, "runc"}.shell(gvisor, "true").Exits(125).Says(`runc does not meet isolation = "gvisor"`)
		container{b, "runsc"}.shell(`isolation = "wasm"`, "true").Exits(125).Says(`runsc does not meet isolation = "wasm"`)
		container{b, "docker"}.shell("", "true").Exits(125).Says("choose runc, crun, runsc or qemu")
		container{b, "runsc"}.shell(`isolation = "microvm"`, "true").Exits(125).Says(`runsc does not meet isolation = "microvm"`)
		b.Run(gvisor+`programs = ["true"]`, "true").Exits(125).Says("gVisor cannot enforce programs")
		container{b, "runc"}.shell(spawning+`programs = ["sh", "ls"]`, attempts("ls /usr/bin", "/usr/lib/git-core/git version")).Prints("yn")
	})
}

func TestAnImageReplacesTheSystemBase(t *testing.T) {
	busybox, err := os.ReadFile(lab.Program(t, "busybox"))
	lab.Check(t, err)
	eachRuntime(t, func(t *testing.T, c container) {
		lab.Check(t, os.Chmod(c.Write("~/image/usr/bin/busybox", string(busybox)), 0o755))
		c.Host(`cd ~/image; ln -s usr/bin bin; for p in sh cat; do ln -s /bin/busybox usr/bin/$p; done
mkdir -p etc app var/cache/other; echo image > etc/os-release; echo app > app/data; echo cache > var/cache/other/a; echo work > ~/project/a`)
		const script = "cat /etc/os-release /app/data /var/cache/other/a a; ! test -e /usr/bin/python3 && ! (echo > /app/data) 2>/dev/null"
		image := []string{"--rootfs", c.Path("~/image")}
		c.shell(editing, script, image...).Prints("image\napp\ncache\nwork\n")
		c.Finish(c.Sandboxed(editing, image, "sh", "-c", script)).Prints("image\napp\ncache\nwork\n").Quiet()
		c.Finish(c.Sandboxed(`programs = ["cat"]`, image, "cat", "/app/data")).Prints("app\n")
		c.Finish(c.Sandboxed(`programs = ["cat"]`, image, "sh")).Exits(126)
		c.shell("", "true", "--rootfs", "missing").Exits(125).Says("unpack an image")
	})
}
