package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// shellSession is an interactive shell on a terminal. A test types into it, and checks its
// output in order.
type shellSession struct {
	*liveCommand
	consumed int
}

// startShell starts an interactive shell outside any sandbox. There, "box COMMAND" runs
// a command under a policy with the given body and flags.
func startShell(b *lab.Box, body string, flags ...string) *shellSession {
	cmd := b.Command("/bin/bash", "--norc", "--noediting", "-i")
	cmd.Env = append(cmd.Env, "PS1=host>")
	s := &shellSession{liveCommand: startLiveOnTerminal(b, cmd)}
	s.expect("host>")
	s.typeKeys(fmt.Sprintf("alias box='%s run %s %s --'\n", lab.Sbxc(b.T), strings.Join(append(lab.MicroVMFlags(), flags...), " "), b.Policy(body)), "host>")
	return s
}

// expect waits for each text in turn, in the output that earlier calls have not consumed.
func (s *shellSession) expect(texts ...string) {
	s.b.T.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(s.text()[s.consumed:], text); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				s.b.T.Fatalf("want %q after %q in %q", text, s.text()[:s.consumed], s.text()[s.consumed:])
			}
		}
		s.consumed += strings.Index(s.text()[s.consumed:], text) + len(text)
	}
}

// typeKeys types on the terminal, and waits for the replies.
func (s *shellSession) typeKeys(keys string, replies ...string) {
	s.b.T.Helper()
	s.send(keys)
	s.expect(replies...)
}

func (s *shellSession) expectAbsent(text string) {
	s.b.T.Helper()
	if strings.Contains(s.text(), text) {
		s.b.T.Errorf("want no %q in %q", text, s.text())
	}
}

// awaitRaw waits until sbxc has put the terminal in raw mode to relay input to the workload.
func (s *shellSession) awaitRaw() {
	s.b.T.Helper()
	lab.Await(s.b.T, "the terminal is raw", func() bool {
		modes, err := unix.IoctlGetTermios(int(s.in.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ISIG == 0
	})
}

const (
	ctrlC = "\x03"
	ctrlD = "\x04"
	ctrlZ = "\x1a"
	// upperCaseEcho prints its input in upper case, which tells its output apart from the
	// terminal's echo.
	upperCaseEcho = `python3 -uc 'import sys; print("up".upper()); [print(line.upper()) for line in sys.stdin]'`
	longTimeout   = spawning + `quota { timeout = "5m" }` + "\n"
)

// withAndWithoutTrace runs a test twice, because tracing must not change how a run behaves.
func withAndWithoutTrace(t *testing.T, test func(*testing.T, *lab.Box, []string)) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": nil, "traced": {"--trace"}} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) { test(t, b, flags) })
		})
	}
}

func TestAnInteractiveShellHasJobControl(t *testing.T) {
	withAndWithoutTrace(t, func(t *testing.T, b *lab.Box, flags []string) {
		s := startShell(b, longTimeout+`env { set = { PS1 = "inside>" } }`, flags...)
		s.typeKeys("before=$(stty -g); box bash --norc --noediting\n", "inside>")
		s.typeKeys(upperCaseEcho+"\n", "UP")
		s.typeKeys(ctrlZ, "Stopped", "inside>")
		s.typeKeys("fg\n", "python3")
		s.typeKeys("again\n", "AGAIN")
		s.typeKeys(ctrlC, "KeyboardInterrupt", "inside>")
		s.typeKeys("echo status $?; stty size\n", "status 130", "24 80", "inside>")

		s.typeKeys(`sh -c 'trap "stty size; exit" WINCH; echo $((6*7)); sleep 60 & wait'`+"\n", "42")
		lab.Check(t, pty.Setsize(s.in, &pty.Winsize{Rows: 40, Cols: 120}))
		s.expect("40 120", "inside>")

		s.typeKeys("exit 3\n", "host>")
		s.typeKeys(`echo status $?; [ "$before" = "$(stty -g)" ] && echo same $((6*7))`+"\n", "status 3", "same 42")
		s.expectAbsent("no job control")
	})
}

func TestCtrlZSuspendsTheWholeRun(t *testing.T) {
	withAndWithoutTrace(t, func(_ *testing.T, b *lab.Box, flags []string) {
		s := startShell(b, longTimeout, flags...)
		// With its output in a pipe the workload gets no terminal of its own.
		for _, pipe := range []string{"", " | cat"} {
			s.typeKeys("box "+upperCaseEcho+pipe+"\n", "UP")
			s.typeKeys(ctrlZ, "Stopped", "host>")
			s.typeKeys("echo mine $((6*7))\n", "mine 42", "host>")
			if s.typeKeys("fg\n", "python3"); pipe == "" {
				s.awaitRaw()
			}
			s.typeKeys("again\n", "AGAIN")
			s.typeKeys(ctrlC, "KeyboardInterrupt", "host>")
			s.typeKeys("echo status ${PIPESTATUS[0]}\n", "status 130", "host>")
		}
		s.expectAbsent("ECHO MINE")
	})
}

func TestABackgroundRunCannotReadTheKeyboard(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		s := startShell(b, longTimeout)
		s.typeKeys("box "+upperCaseEcho+" &\n", "UP")
		for i := range 5 {
			s.typeKeys(fmt.Sprintf("echo password $((%d+10))\n", i), fmt.Sprintf("password %d", i+10), "host>")
		}
		s.expectAbsent("PASSWORD")
		s.typeKeys("fg\n", "python3")
		s.awaitRaw()
		s.typeKeys("now\n", "NOW")
		s.typeKeys(ctrlD, "host>")
	})
}

func TestAWorkloadCannotTypeIntoTheCallersTerminal(t *testing.T) {
	const typing = `import fcntl, os, termios
for name in "/dev/stdin", "/dev/stderr", "/dev/tty":
    try:
        fd = {"/dev/stdin": 0, "/dev/stderr": 2}.get(name)
        for key in b"touch typed\n":
            fcntl.ioctl(os.open(name, os.O_RDWR) if fd is None else fd, termios.TIOCSTI, bytes([key]))
    except OSError:
        pass
print("TRIED")`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := startShell(b, longTimeout+fmt.Sprintf("env { set = { TYPING = %q } }", typing))
		for _, pipe := range []string{"", " | cat"} {
			s.typeKeys(`box sh -c 'python3 -c "$TYPING"'`+pipe+"\n", "TRIED", "host>")
			s.typeKeys("echo idle $((6*7))\n", "idle 42", "host>")
		}
		if b.Exists("./typed") {
			t.Fatal("the caller's shell ran what the workload typed")
		}
		// A kernel may restrict TIOCSTI to root.
		if b.UID == 0 {
			s.typeKeys("python3 "+b.Write("./typing.py", typing)+"\n", "TRIED")
			lab.Await(t, "the same script types outside a sandbox", func() bool { return b.Exists("./typed") })
		}
	})
}

func TestSignalsPassThrough(t *testing.T) {
	const script = `import signal, time
for name in "HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "WINCH":
    signal.signal(signal.Signals["SIG" + name], lambda number, _: print("got", number, "."))
print("up")
# Python runs a handler only after the sleep, if the signal comes just before it.
for _ in range(600): time.sleep(0.1)`
	withAndWithoutTrace(t, func(t *testing.T, b *lab.Box, flags []string) {
		run := startLive(b, b.Sandboxed(longTimeout, flags, "python3", "-uc", script))
		run.await("up")
		for _, signal := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH} {
			lab.Check(t, run.cmd.Process.Signal(signal))
			run.await(fmt.Sprintf("got %d .\n", signal))
		}
		lab.Check(t, run.cmd.Process.Signal(unix.SIGTERM))
		run.ends(128+int(unix.SIGTERM), "")
	})
}

func TestASignalCancelsAWaitingLaunch(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := startLive(b, b.Sandboxed(`input { reject = ["x"] }`, nil, "cat"))
		// This exceeds the pipe's buffer, so send returns only once the launch is reading its
		// input.
		run.send(strings.Repeat("a", 1<<20))
		lab.Check(t, run.cmd.Process.Signal(unix.SIGTERM))
		run.ends(125, "interrupted by SIGTERM")
	})
}

func TestClosingTheTerminalEndsTheRun(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(editing, nil, "sh", "-c", "trap 'touch hung-up; exit 9' HUP; : > up; sleep 50 & wait")
		terminal, err := pty.Start(cmd)
		lab.Check(t, err)
		lab.Await(t, "the command runs", func() bool { return b.Exists("./up") })
		terminal.Close()
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 9 || !b.Exists("./hung-up") {
			t.Errorf("the run ended with %v", cmd.ProcessState)
		}
	})
}

func TestAFailureOnATerminalMentionsTrace(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		startLiveOnTerminal(b, b.Sandboxed("", nil, "false")).ends(1, "--trace shows")
		for status, run := range map[int]*liveCommand{
			0: startLiveOnTerminal(b, b.Sandboxed("", nil, "true")),
			1: startLiveOnTerminal(b, b.Sandboxed("", []string{"--trace"}, "false")),
		} {
			if run.ends(status, ""); run.text() != "" {
				t.Errorf("want no output, got %q", run.text())
			}
		}
		b.Run("", "false").Exits(1).Quiet()
	})
}
