package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

var traceFlags = []string{"--trace"}

func deniedAccesses(report runner.Result) (accesses []string) {
	for _, denial := range report.Denials {
		accesses = append(accesses, denial.Access.String())
	}
	return accesses
}

func TestTraceReportsEachDenialAndItsFix(t *testing.T) {
	const reading = `capabilities = ["file_read", "spawn_process"]` + "\n"
	const noDelete = `capabilities = ["file_read", "file_write", "spawn_process"]` + "\n" + `paths { write = ["./"] }`
	paths := func(lines string) string { return anyFiles + "paths {\n" + lines + "\n}" }
	cases := []struct{ script, body, access, fix, edited string }{
		{"cat ~/notes", reading, "read ~/notes", `add "~/notes" to paths.read`, paths(`read = ["~/notes"]`)},
		{"cat link", editing, "read ~/notes", `add "~/notes" to paths.read`, paths(`read = ["./", "~/notes"]`)},
		{"cd sub && cat ../../notes", editing, "read ~/notes", `add "~/notes" to paths.read`, paths(`read = ["./", "~/notes"]`)},
		{"ls ~/docs", editing, "read ~/docs/", `add "~/docs/" to paths.read`, paths(`read = ["~/docs/"]`)},
		{"mkdir -p ~/made/a", editing, "write ~/made/", `add "~/made" to paths.state`, paths(`state = ["~/made"]`)},
		{"echo >> file", paths(`read = ["./"]`), "write ./file", `add "./file" to paths.write`, paths(`write = ["./file"]`)},
		{"rm old", noDelete, "delete ./old", `add "file_delete" to capabilities`, editing},
		{"cat file", paths("read = [\"./\"]\ndeny = [\"./file\"]"), "read ./file", `remove "./file" from paths.deny (test.sbx:5)`, paths(`read = ["./"]`)},
		{"./tool", editing, "exec ./tool", `add "./tool" to paths.execute`, paths(`execute = ["./tool"]`)},
		{"./script", paths(`execute = ["./"]`), "exec ~/bin/shell", `add "~/bin/shell" to paths.execute`, paths(`execute = ["./", "~/bin/shell"]`)},
		{"/bin/true; /bin/true", "", "spawn", `add "spawn_process" to capabilities`, spawning},
		{"chmod 600 file", editing + `syscalls { deny = ["chmod"] }`, "syscall fchmodat", `remove "chmod" from syscalls.deny (test.sbx:4)`, editing},
		{
			`exec python3 -I -c 'import ctypes; exit(ctypes.CDLL(None).unshare(0))'`, "", "syscall unshare",
			`add "unshare" to syscalls.allow`, `syscalls { allow = ["unshare"] }`,
		},
	}
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, name := range []string{"~/notes", "~/docs/a", "./file", "./old", "./sub/a"} {
			b.Write(name, "text\n")
		}
		b.Link("./link", "../notes")
		b.Write("./tool", "#!/bin/sh\n")
		b.Write("./script", "#!"+b.Path("~/bin/shell")+"\n")
		b.Host("mkdir ~/bin; cp /bin/sh ~/bin/shell")
		for _, c := range cases {
			outcome, report := reported(b, c.body, traceFlags, "sh", "-c", c.script)
			outcome.Fails().Says("sbxc: denied: " + c.access + " (").Says("sbxc: to allow " + c.access + ": " + c.fix)
			if len(report.Denials) != 1 || report.Denials[0].Access.String() != c.access || report.Denials[0].Fix != c.fix {
				t.Errorf("%s: the report has %+v", c.script, report.Denials)
			}
			b.Finish(b.Sandboxed(c.edited, traceFlags, "sh", "-c", c.script)).Exits(0).Quiet()
		}
	})
}

func TestTraceIgnoresFailuresThatAreNotDenials(t *testing.T) {
	const script = `cat ~/missing ./missing /no/such 2>&1; chown 1 file 2>&1; mkdir . 2>&1; ls -l; date; id; bash -c 'echo <(true)'
python3 -c 'import asyncio, json, ssl, threading; threading.Thread().start()'; node -e 'require("fs").promises.readFile("file")'`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./file", "")
		b.Finish(b.Sandboxed(editing+roomy, traceFlags, "sh", "-c", script)).Exits(0).Hides("sbxc: denied").Hides("usually")
	})
}

func TestTraceFollowsThreadsAndChildren(t *testing.T) {
	const script = `import os, socket, subprocess, threading
def attempt(action):
    try: action()
    except OSError: pass
home = os.environ["HOME"]
for _ in range(3): attempt(lambda: open(home + "/main"))
attempt(lambda: open(home + "/esc\x1b[2Jape\nline"))
attempt(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
attempt(lambda: socket.socket(socket.AF_UNIX).connect(home + "/socket"))
subprocess.run(["cat", home + "/child"], stderr=subprocess.DEVNULL)
threading.Thread(target=lambda: os.execvp("cat", ["cat", home + "/thread"])).start()
threading.Event().wait()`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, name := range []string{"main", "child", "thread", "esc\x1b[2Jape\nline"} {
			b.Write("~/"+name, "")
		}
		b.Host(`cd; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'`)
		outcome, report := reported(b, spawning+`env { set = { PYTHONSAFEPATH = "1" } }`, traceFlags, "python3", "-c", script)
		outcome.Exits(1).Hides("\x1b").Says(`denied: read ~/esc\x1b[2Jape\nline (`).Says("syscall socket (not with these arguments")
		want := []string{"read ~/main", "read ~/esc\x1b[2Jape\nline", "syscall socket", "connect unix:~/socket", "read ~/child", "read ~/thread"}
		if got := deniedAccesses(report); !slices.Equal(got, want) || report.Denials[0].Count != 3 {
			t.Errorf("want %q, got %+v", want, report.Denials)
		}
	})
}

func TestTraceDoesNotChangeTheOutcome(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/key", "secret")
		for script, status := range map[string]int{"exit 3": 3, "kill -SEGV $$": 139, "cat ~/key": 1, "sleep 50 & echo left": 0, "kill -TRAP $$": 133} {
			untraced := b.Shell(spawning, script).Exits(status)
			if withTrace := b.Finish(b.Sandboxed(spawning, traceFlags, "sh", "-c", script)).Exits(status).Hides("secret"); withTrace.Stdout != untraced.Stdout {
				t.Errorf("%s prints %q when traced, and %q when not", script, withTrace.Stdout, untraced.Stdout)
			}
		}
		b.Finish(b.Sandboxed(`quota { timeout = "200ms" }`, traceFlags, "sleep", "50")).Exits(124)
		b.Finish(b.Sandboxed("", traceFlags, "no-such-program")).Exits(127)
	})
}

func TestTraceExplainsAFileThatScratchHides(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		file := b.Write(b.Dir("/tmp")+"/input", "text\n")
		b.Finish(b.Sandboxed("", traceFlags, "cat", file)).Exits(1).Says(file + " exists on the host")
		b.Finish(b.Sandboxed(anyFiles+fmt.Sprintf("paths { read = [%q] }", file), traceFlags, "cat", file)).Prints("text\n").Quiet()
	})
}
