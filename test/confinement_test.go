package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestDeletingNeedsItsCapability(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("./src/a.txt", "a")
		const noDelete = `capabilities = ["file_read", "file_write", "spawn_process"]` + "\n" + `paths { write = ["./"] }`
		b.Run(noDelete, "rm", "-rf", "src").Fails().Says("Permission denied")
		b.Run(noDelete, "mv", "src/a.txt", "src/b.txt").Fails()
		b.Shell(noDelete, `echo more >> src/a.txt && f=$(mktemp) && rm $f`).Exits(0)
		if b.Read("./src/a.txt") != "amore\n" {
			t.Error("the file does not have the appended text")
		}
		if b.Run(editing, "rm", "-rf", "src").Exits(0); b.Exists("./src") {
			t.Error("the directory is still there")
		}
	})
}

func TestAKeyInTheHomeDirectoryCannotBeRead(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		key := b.Write("~/.ssh/id_ed25519", "PRIVATE")
		b.Link("./link", key)
		b.Link("./directory", "../.ssh")
		// Start a process of the same user, outside the sandbox, that has the key open.
		held, err := os.Open(key)
		lab.Check(t, err)
		defer held.Close()
		neighbour := b.Command("/bin/sleep", "600")
		neighbour.Stdin = held
		lab.Check(t, neighbour.Start())
		defer func() { _ = neighbour.Process.Kill(); _ = neighbour.Wait() }()

		granted := anyFiles + `paths { read = ["./", "~/.ssh"] }`
		for _, path := range []string{key, "../.ssh/id_ed25519", "link", "directory/id_ed25519", "/proc/self/root" + key, "/proc/self/cwd/../.ssh/id_ed25519", "/../.." + key} {
			b.Run(editing, "cat", path).Fails().Hides("PRIVATE")
			b.Run(granted, "cat", path).Prints("PRIVATE")
		}
		outside := fmt.Sprintf("/proc/%d/", neighbour.Process.Pid)
		for _, path := range []string{outside + "root" + key, outside + "fd/0"} {
			b.Run(editing, "cat", path).Fails().Hides("PRIVATE")
			b.Finish(b.Command("/bin/cat", path)).Prints("PRIVATE")
		}
		b.Shell(editing, "cat /proc/1/root"+key+" /proc/1/environ /proc/1/fd/3 /proc/1/mem || ls /proc/1/fd/ /proc/1/cwd/").Fails().Hides("PRIVATE")
		b.Run(editing, "ls", b.Home).Fails().Hides(".ssh")
	})
}

func TestAKeyGivenAsInputCannotBeChanged(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		input, err := os.Open(b.Write("~/input", "whole"))
		lab.Check(t, err)
		defer input.Close()
		cmd := b.Sandboxed(spawning, nil, "sh", "-c", `cat; python3 -c "import os; os.truncate('/dev/stdin', 0)"; echo more >> /dev/stdin`)
		cmd.Stdin = input
		if b.Finish(cmd).Shows("whole"); b.Read("~/input") != "whole" {
			t.Error("the file was changed")
		}
	})
}

func TestOnlyPassedVariablesAreInherited(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Env = append(b.Env, "API_TOKEN=hunter2", "LC_TIME=C")
		b.Run("", "env").Prints("HOME=" + b.Home + "\nLANG=C.UTF-8\nPATH=/usr/local/bin:/usr/bin:/bin\nTERM=xterm\nTMPDIR=/tmp\n")
		b.Shell(spawning, "cat /proc/*/environ /proc/*/cmdline").Hides("hunter2")
		b.Shell(`capabilities = ["environment_access"]
env {
  pass = ["API_TOKEN", "LC_*"]
  set  = { OUT = "./out" }
}`, `echo $API_TOKEN $LC_TIME $OUT`).Prints("hunter2 C " + b.Path("./out") + "\n")
	})
}

func TestPtraceIsRefused(t *testing.T) {
	const script = `
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
print("traced" if libc.ptrace(0, 0, 0, 0) == 0 else os.strerror(ctypes.get_errno()))
`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		// PTRACE_TRACEME makes the parent the tracer, so run under a shell.
		b.Run(spawning, "sh", "-c", `python3 -c "$0"; true`, script).Prints("Operation not permitted\n")
		b.Run(spawning+`syscalls { allow = ["@debug"] }`, "sh", "-c", `python3 -c "$0"; true`, script).Prints("traced\n")
	})
}

func TestTheWorkloadHasNoPrivilege(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		status := b.Run("", "grep", "-E", "^(Cap|NoNewPrivs|Seccomp:)", "/proc/self/status").Exits(0).Shows("NoNewPrivs:\t1").Shows("Seccomp:\t2")
		if empty := strings.Count(status.Stdout, "\t0000000000000000\n"); empty != 5 {
			t.Errorf("some capability is left:\n%s", status.Stdout)
		}
		b.Write("./file", "")
		b.Run(editing, "chmod", "u+s", "file").Fails()
		b.Run(editing, "chmod", "u+x", "file").Exits(0)
		b.Run(spawning, "unshare", "-U", "true").Fails()
		// If this write succeeded, it would change only the sandbox's own hostname.
		b.Shell("", "echo other > /proc/sys/kernel/hostname").Fails()
		b.Run("", "hostname").Prints("sandbox\n")
		b.Shell(spawning, "head -qc1 /proc/slabinfo /proc/vmallocinfo /proc/timer_list /proc/kpageflags /proc/keys 2>/dev/null | wc -c").Prints("0\n")
	})
}

func TestScratchIsPrivateAndStateIsKept(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/.tool/host", "the host's")
		policy := b.Policy(spawning + "paths {\nscratch = [\"/work\"]\nstate = [\"~/.tool\"]\n}")
		const script = "ls -A /work /tmp ~/.tool | grep -v '^/\\|^$'; touch /work/a /tmp/b ~/.tool/c"
		b.Sbxc("run", policy, "--", "sh", "-c", script).Prints("")
		b.Sbxc("run", policy, "--", "sh", "-c", script).Prints("c\n")
		b.Mkdir("~/other")
		b.Sbxc("run", "--workspace", b.Path("~/other"), policy, "--", "sh", "-c", script).Prints("")
		if b.Exists("~/.tool/c") {
			t.Error("state was written to the host's directory")
		}
	})
}

func TestStateMayBeTheHomeDirectory(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/key", "PRIVATE")
		b.Write("./a.txt", "a")
		policy := b.Policy(anyFiles + "paths {\nstate = [\"~/\"]\nread = [\"./\"]\n}")
		b.Sbxc("run", policy, "--", "sh", "-c", "cat a.txt && echo kept > ~/note && ! cat ~/key").Prints("a")
		b.Sbxc("run", policy, "--", "cat", b.Path("~/note")).Prints("kept\n")
	})
}

func TestOwnDataIsDeniedAndTheRunningPolicyIsReadOnly(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/.local/state/sbxc/note", "PRIVATE")
		b.Write("~/.local/state/other", "other")
		b.Write("./base.sbx", "policy \"base\" {\n"+anyFiles+"}\n")
		b.Write("./own.sbx", "policy \"own\" {\nextends = [\"./base.sbx\"]\npaths { write = [\"./\", \"~/.local\"] }\n}\n")
		run := func(script string) lab.Outcome { return b.Sbxc("run", "own.sbx", "--", "sh", "-c", script) }
		run("cat ~/.local/state/other && echo > new.sbx").Prints("other")
		for _, script := range []string{"cat ~/.local/state/sbxc/note", "mv ~/.local/state ~/.local/moved", "echo >> own.sbx", "echo >> base.sbx", "mv new.sbx own.sbx"} {
			run(script).Fails().Hides("PRIVATE")
		}
	})
}

func TestLayoutsThatLintDidNotSeeAreRefused(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/notes/key", "PRIVATE")
		in := func(dir, body string, flags ...string) lab.Outcome {
			return b.Finish(b.Sandboxed(body, append([]string{"--workspace", dir}, flags...), "cat", b.Path("~/notes/key")))
		}
		in(b.Home, editing).Exits(125).Says("covers the whole home directory").Says("--allow-home")
		in(filepath.Dir(b.Home), editing).Exits(125).Says("covers the whole home directory")
		in(b.Home, editing, "--allow-home").Prints("PRIVATE")
		in(b.Path("~/notes"), editing+`test "notes stay" { deny = ["read ~/notes/key"] }`).Exits(125).Says(`test "notes stay"`)
		in(b.Path("~/notes"), editing).Prints("PRIVATE")
	})
}
