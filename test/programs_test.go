package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// roomy lifts the quotas that a real build, on a busy machine, would meet.
const roomy = `quota {
  memory    = "2GiB"
  cpu       = 2
  timeout   = "10m"
  scratch   = "1GiB"
}
`

const gitIdentity = "git config --global user.name Test; git config --global user.email test@example.com; git config --global init.defaultBranch main\n"

func TestGitCommits(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q")
		b.Shell(`extends = ["std/secrets", "std/repo", "std/git"]`+"\n"+editing, "echo one > a.txt && git add a.txt && git commit -qm first").Exits(0).Quiet()
		if log := b.Host("git log --format=%an:%s; git status --short"); log != "Test:first\n" {
			t.Errorf("the host sees %q", log)
		}
	})
}

// One user is enough: an empty build cache makes this the slowest test.
func TestGoTestsAModule(t *testing.T) {
	t.Parallel()
	root, err := exec.Command(lab.Program(t, "go"), "env", "GOROOT").Output()
	lab.Check(t, err)
	goroot := strings.TrimSpace(string(root))
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH="+filepath.Join(goroot, "bin")+":/usr/bin:/bin")
	b.Write("./go.mod", "module example.com/sum\n\ngo 1.21\n")
	b.Write("./sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif 1+1 != 2 {\n\t\tt.Fail()\n\t}\n}\n")
	body := fmt.Sprintf("extends = [\"std/go\"]\n%s%spaths {\nwrite = [\"./\"]\nexecute = [%q]\n}", anyFiles, roomy, goroot)
	b.Run(body, "go", "test", "-vet=off", "./...").Exits(0).Shows("ok  \texample.com/sum")
	// The second run finds the first one's cache in its state, and the host has none.
	b.Run(body, "go", "test", "-vet=off", "./...").Exits(0).Shows("(cached)")
	if b.Exists("~/.cache/go-build") {
		t.Error("the run wrote the host's build cache")
	}
}

func TestRuntimesStartUnderTheDefaultQuotas(t *testing.T) {
	java, err := filepath.EvalSymlinks(lab.Program(t, "java"))
	lab.Check(t, err)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Run("", "node", "-p", "require('crypto').createHash('md5').update('').digest('hex')").Prints("d41d8cd98f00b204e9800998ecf8427e\n").Quiet()
		b.Run("", java, "-version").Exits(0).Says("Runtime Environment")
		program := lab.Sbxc(t)
		b.Run(fmt.Sprintf("capabilities = [\"file_read\"]\npaths { execute = [%q] }", program), program, "--version").Exits(0).Shows("sbxc version")
	})
}

func TestPythonWorksWithoutEgress(t *testing.T) {
	const script = `
import asyncio, multiprocessing, os
async def echo():
    server = await asyncio.start_server(lambda r, w: w.write(b"loopback"), "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    return await reader.read(8)
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
print(asyncio.run(echo()).decode())
master, slave = os.openpty()
os.write(slave, b"pty")
print(os.read(master, 3).decode())
`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(spawning, "python3", "-c", script).Prints("[1, 2]\nloopback\npty\n").Quiet()
	})
}

func TestShellReachesItsStreamsByName(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// Through a shell of the box's user, so that the pipe and the file are that user's.
		script := `echo a > /dev/stdout; cat <(echo b) >> /dev/stdout; cat /dev/stdin >> /dev/stdout`
		run := fmt.Sprintf("echo c | %s run %s -- bash -c '%s'", lab.Sbxc(t), b.Policy(spawning), script)
		if out := b.Host(run + " | cat; " + run + " >> ~/log; cat ~/log"); out != "a\nb\nc\na\nb\nc\n" {
			t.Errorf("got %q", out)
		}
	})
}

func TestThreadsNeedNoCapabilityAndProcessesDo(t *testing.T) {
	const script = `
import os, threading
thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0); print("child")
`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run("", "python3", "-c", script).Fails().Shows("thread").Says("PermissionError")
		b.Run(spawning, "python3", "-c", script).Prints("thread\nchild\n")
	})
}

func TestTheCallerHasAName(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		name := map[bool]string{true: "root\n", false: b.Host("id -un 2>/dev/null | grep -v '^[0-9]' || echo user")}[b.UID == 0]
		b.Run("", "whoami").Prints(name)
		b.Run("", "id", "-u").Prints(fmt.Sprintln(b.UID))
		b.Write("~/.ssh/config", "Host short\n  HostName long.example.com\n")
		b.Run(`capabilities = ["file_read"]`+"\n"+`paths { read = ["~/.ssh/config"] }`, "ssh", "-G", "short").Exits(0).Shows("hostname long.example.com")
	})
}

func TestProgramsListsWhatMayStart(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		listed := spawning + `programs = ["sh", "cp", "ls"]`
		b.Run(listed, "ls", "/usr/bin/").Prints("cp\nls\nsh\n")
		b.Run(listed, "cat").Exits(126).Says("denied: exec cat (programs does not list cat)")
		b.Shell(listed, "cat /etc/passwd").Exits(127)
		b.Shell(listed, "/usr/lib/git-core/git --version").Exits(126)
		b.Shell(spawning, "/usr/lib/git-core/git --version").Exits(0)
		const copied = "cp /usr/bin/ls /tmp/ls && /tmp/ls -d /tmp"
		b.Shell(listed, copied).Exits(126)
		b.Shell(spawning, copied).Prints("/tmp\n")
		b.Run(`programs = []`, "true").Exits(126)
	})
}

func TestCommandThatIsAnotherProgramInsideIsPointedOut(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/bin/uname", "#!/bin/sh\necho mine\n")
		b.Env = append(b.Env, "PATH="+b.Path("~/bin")+":/usr/bin")
		b.Run("", "uname").Prints("Linux\n").Says("uname is /usr/bin/uname in the sandbox, but " + b.Path("~/bin/uname"))
		b.Run(anyFiles+`paths { execute = ["~/bin"] }`, "uname").Prints("mine\n").Quiet()
	})
}
