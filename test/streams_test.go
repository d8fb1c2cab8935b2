package test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// streamBox runs shell scripts on the host, in which "box COMMAND" runs a sandbox.
type streamBox struct {
	*lab.Box
	runtime string
}

func eachBackEnd(t *testing.T, test func(*testing.T, streamBox)) {
	t.Parallel()
	for _, runtime := range []string{"native", "runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			if runtime != "native" {
				lab.Program(t, runtime)
			}
			lab.EachUser(t, func(t *testing.T, b *lab.Box) { test(t, streamBox{b, runtime}) })
		})
	}
}

func (b streamBox) flags() []string {
	if b.runtime == "native" {
		return nil
	}
	return []string{"--runtime", b.runtime}
}

func (b streamBox) script(body, script string) lab.Outcome {
	b.T.Helper()
	box := fmt.Sprintf(`box() { %s run %s %s -- "$@"; }`, lab.Sbxc(b.T), strings.Join(b.flags(), " "), b.Policy(body))
	return b.Finish(b.Command("/bin/bash", "-c", box+"\n"+script))
}

// tamper tries to change the metadata of the file behind the descriptor that is its argument.
const tamper = `import os, sys
fd = int(sys.argv[1])
for target in fd, f"/proc/self/fd/{fd}", ["/dev/stdin", "/dev/stdout", "/dev/stderr"][fd]:
    for change in (lambda: os.chmod(target, 0o707), lambda: os.chown(target, os.getuid(), os.getgid()),
                   lambda: os.utime(target, (1, 1)), lambda: os.setxattr(target, "user.planted", b"x")):
        try: change()
        except OSError: pass
`

// tampered reports whether a file shows the work of tamper.
func tampered(t *testing.T, name string) bool {
	t.Helper()
	info, err := os.Stat(name)
	lab.Check(t, err)
	_, err = unix.Getxattr(name, "user.planted", nil)
	return info.Mode().Perm() == 0o707 || info.ModTime().Unix() == 1 || err == nil
}

func TestAStreamsMetadataCannotBeChanged(t *testing.T) {
	// A guard inside the grant brings in the write broker.
	const guarded = `capabilities = ["spawn_process", "file_read", "file_write"]
paths {
  write   = ["./"]
  protect = ["./in"]
}`
	eachBackEnd(t, func(t *testing.T, b streamBox) {
		b.Env = append(b.Env, "TAMPER="+tamper)
		b.Host("touch in both out; mkfifo fifo")
		const script = `set -e; RUN python3 -c "$TAMPER" 0 <in; RUN python3 -c "$TAMPER" 0 <>both
RUN python3 -c "$TAMPER" 2 2>>out; RUN python3 -c "$TAMPER" 1 1<>fifo`
		for _, run := range []string{"box", "env"} {
			for _, body := range []string{editing, guarded} {
				b.script(body, strings.ReplaceAll(script, "RUN", run)).Exits(0)
			}
			for _, name := range []string{"./in", "./both", "./out", "./fifo"} {
				if got := tampered(t, b.Path(name)); got != (run == "env") {
					t.Errorf("under %s, %s was changed: %v", run, name, got)
				}
			}
		}
	})
}

func TestATerminalsMetadataCannotBeChanged(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b streamBox) {
		master, slave, err := pty.Open()
		lab.Check(t, err)
		defer master.Close()
		defer slave.Close()
		lab.Check(t, slave.Chown(b.UID, b.GID))
		cmd := b.Sandboxed(spawning, b.flags(), "python3", "-c", tamper+"print(os.isatty(0))", "0")
		cmd.Stdin = slave
		// gVisor shows a terminal only if it is the controlling one.
		if outcome := b.Finish(cmd).Exits(0); b.runtime != "runsc" {
			outcome.Prints("True\n")
		}
		if tampered(t, slave.Name()) {
			t.Error("the terminal was changed")
		}
		cmd = b.Command("/usr/bin/env", "python3", "-c", tamper, "0")
		cmd.Stdin = slave
		if b.Finish(cmd).Exits(0); !tampered(t, slave.Name()) {
			t.Error("the script changes nothing outside a sandbox either")
		}
	})
}

func TestAStreamIsReopenedOnlyWithItsOwnAccess(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b streamBox) {
		// The directory above the files is writable, and Landlock passes its rights down.
		b.Write("./in", "original\n")
		b.Write("./log", "earlier\n")
		b.script(editing, `box sh -c 'cat /dev/stdin; echo planted >>/dev/stdin; true >/dev/stdin' <in; cat in`).Prints("original\noriginal\n")
		b.script(editing, `box sh -c 'exec 3>&2 2>/dev/null; dd if=/dev/fd/3 iflag=nonblock; echo x >/dev/fd/3' 2>>log; cat log`).Prints("earlier\nx\n")
		b.script(editing, `exec 3<in; ln in other; rm in; box sh -c 'head -n1; echo planted >>/dev/stdin' <&3; cat other`).Prints("original\noriginal\n")
		b.script(editing, `mkfifo fifo; exec 3<>fifo; box sh -c 'echo planted >/dev/stdin' <fifo; echo end >&3; head -n1 <&3`).Prints("end\n")
		const feeding = `echo first | (RUN sh -c 'read a; echo planted >/dev/stdin'; cat)`
		b.script(editing, strings.Replace(feeding, "RUN", "box", 1)).Exits(0).Hides("planted")
		b.script(editing, strings.Replace(feeding, "RUN", "env", 1)).Prints("planted\n")
		b.script(editing, `box sh -c 'echo granted >>other'; cat other`).Prints("original\ngranted\n")
	})
}

func TestAnOutputPipeCannotBeReadBack(t *testing.T) {
	eachBackEnd(t, func(_ *testing.T, b streamBox) {
		// The pipe's own reader starts only when the command has ended.
		const taking = `rm -f ended; (echo earlier; RUN sh -c 'exec 3>&1; dd if=/dev/fd/3 iflag=nonblock of=taken; echo own >/dev/fd/3'; touch ended) |
(until test -e ended; do sleep 0.01; done; cat); echo taken $(cat taken)`
		b.script(editing, strings.Replace(taking, "RUN", "box", 1)).Prints("earlier\nown\ntaken\n")
		b.script(editing, strings.Replace(taking, "RUN", "env", 1)).Prints("own\ntaken earlier\n")
	})
}

func TestAnOutputPipeWorksAsOutside(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		s := streamBox{b, "native"}
		s.script("", `box yes | head -n1; echo ${PIPESTATUS[0]}`).Prints("y\n141\n")
		s.script("", `box python3 -c 'import select; p = select.poll(); p.register(1, 0); exit(not p.poll(20000))' | true; echo ${PIPESTATUS[0]}`).Prints("0\n")
		s.script(spawning, `box sh -c 'for i in $(seq 1 2 999); do echo $i; echo $((i+1)) >&2; done' 2>&1 | cmp - <(seq 1000)`).Exits(0)
		// Each line is one write, and the reader keeps the pipe full.
		s.script("", `(for c in a b; do box python3 -c "import os; [os.write(1, b'$c' * 999 + b'\n') for _ in range(500)]" & done; wait) | dd bs=64 status=none | sort -u | wc -l`).Prints("2\n")
		s.script(`quota { timeout = "300ms" }`, `(box yes; echo $? >status) | (until test -s status; do sleep 0.01; done; cat status)`).Prints("124\n")
	})
}

func TestRedirectionsWorkAsOutside(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, b streamBox) {
		b.Write("./in", "one\ntwo\n")
		for _, c := range []struct{ script, want string }{
			{`(read a; box head -c1; echo -; cat) <in`, "t-\nwo\n"},
			{`cp in gone; (rm gone; read a; box head -c1; echo -; cat) <gone`, "t-\nwo\n"},
			{`cat in | (read a; box head -c1; echo -; cat)`, "t-\nwo\n"},
			{`seq 100000 | (box true; box head -c100000; box cat) | cmp - <(seq 100000)`, ""},
			{`yes | box head -n1`, "y\n"},
			{`seq 100000 >long; (rm long; box true; wc -l) <long`, "100000\n"},
			{`echo a >log; box sh -c 'echo b; echo c >/dev/stdout' >>log; cat log`, "a\nb\nc\n"},
			{`box sh -c 'echo x >/dev/stderr' 2>log; grep -v ^sbxc: log`, "x\n"},
			{`(echo 0; box sh -c 'for i in $(seq 1 2 999); do echo $i; echo $((i+1)) >&2; done'; echo 1001) >log 2>&1; grep -v ^sbxc: log | cmp - <(seq 0 1001)`, ""},
			{`box sh -c 'cat; echo lost' </dev/null >/dev/null && box head -c3 </dev/zero | wc -c`, "3\n"},
			{`box head -c5 </proc/self/status`, "Name:"},
			// The writer is gone before the launch, and the reader polls.
			{`mkfifo early; echo sent >early & exec <early; wait; box python3 -c 'import os, select
while select.select([0], [], [], 20)[0] or exit(1): os.write(1, os.read(0, 9) or exit(0))'`, "sent\n"},
			{`mkfifo late; cat late & box echo sent >late; wait`, "sent\n"},
			{`mkfifo closed; true <closed & exec 3>closed; wait; box echo lost >&3 || echo failed`, "failed\n"},
		} {
			if got := b.script(spawning, c.script); got.Exit != 0 || got.Stdout != c.want {
				t.Errorf("%s\nwant %q, got %q, status %d and %q", c.script, c.want, got.Stdout, got.Exit, got.Stderr)
			}
		}
		if b.runtime != "runsc" {
			b.script(spawning, `box python3 -c 'import mmap, os; os.lseek(0, 4, 0); print(os.read(0, 3), mmap.mmap(0, 3, prot=mmap.PROT_READ)[:])' <in`).Prints("b'two' b'one'\n")
			b.script(spawning, `box test -c /dev/stdin </dev/null`).Exits(0)
		}
	})
}

func TestAnInputThatTheSandboxCannotOpenStillArrives(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		streamBox{b, "native"}.script(spawning, `mkdir d; echo a >d/f; (chmod 0 d; box cat; chmod 700 d) <d/f; (chmod 0 d/f; box cat) <d/f`).Prints("a\na\n")
		if os.Geteuid() != 0 {
			return
		}
		// This file and its directory are private to a third user.
		dir := t.TempDir()
		lab.Check(t, os.WriteFile(dir+"/in", []byte("private"), 0o600))
		input, err := os.Open(dir + "/in")
		lab.Check(t, err)
		defer input.Close()
		lab.Check(t, input.Chown(54321, 54321))
		lab.Check(t, os.Chown(dir, 54321, 54321))
		cmd := b.Sandboxed(spawning, nil, "python3", "-c", tamper+"print(input())", "0")
		cmd.Stdin = input
		if b.Finish(cmd).Prints("private\n"); tampered(t, input.Name()) {
			t.Error("the file was changed")
		}
	})
}

func TestAPseudoTerminalsMasterIsNotReopened(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		master, slave, err := pty.Open()
		lab.Check(t, err)
		defer master.Close()
		defer slave.Close()
		cmd := b.Sandboxed("", nil, "echo", "sent")
		cmd.Stdout = master
		lab.Check(t, cmd.Run())
		// A second line keeps the read from blocking if the first went to another terminal.
		_, err = master.WriteString("end\n")
		lab.Check(t, err)
		if line, _ := bufio.NewReader(slave).ReadString('\n'); line != "sent\n" {
			t.Errorf("the terminal received %q", line)
		}
	})
}

func TestDevTTYStaysATerminal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := startShell(b, longTimeout)
		lab.Check(t, os.Chown(terminalName(t, s), b.UID, b.GID))
		s.typeKeys("true | box sh -c 'test -t 1; echo terminal $?' >/dev/tty\n", "terminal 0", "host>")
	})
}

func terminalName(t *testing.T, s *shellSession) string {
	number, err := unix.IoctlGetUint32(int(s.in.Fd()), unix.TIOCGPTN)
	lab.Check(t, err)
	return fmt.Sprint("/dev/pts/", number)
}

func TestOutputThatIsLostFailsTheRun(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		s, limited := streamBox{b, "native"}, `quota { file_size = "1KB" }`
		s.script(limited, `box head -c1000 /dev/zero >log && wc -c <log`).Prints("1000\n")
		s.script(limited, `box echo more >>log; echo $?; wc -c <log`).Prints("153\n1000\n").Says("quota.file_size")
		s.script(limited, `box head -c1000000 /dev/zero >log; echo $?; wc -c <log`).Prints("153\n1000\n")
		s.script("", `box echo lost 1<log`).Exits(125).Says("cannot write the command's output")
	})
}
