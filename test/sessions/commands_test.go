package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

func TestCommandsShareScratchAndHaveTheirOwnSettings(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing+`env { set = { FIXED = "policy" } }`, runner.Options{})
		s.output("echo kept >/tmp/note; mkdir sub")
		result, out := s.run(runner.Command{
			Args: []string{"sh", "-c", `cat /tmp/note -; echo "$PWD $N $FIXED"; exit 3`}, Dir: "sub",
			Env: map[string]string{"N": "7", "FIXED": "caller"}, Stdin: strings.NewReader("input\n"),
		})
		equal(t, "the output", out, "kept\ninput\n"+s.Workspace()+"/sub 7 policy\n")
		equal(t, "the status", result.Exit, 3)
		equal(t, "the number of warnings", len(result.Warnings), 1)
		equal(t, "the next command's view", s.output(`echo "$PWD [$N]"`), s.Workspace()+" []\n")
		equal(t, "the session's cause", s.Close().Cause, runner.Exited)
		if _, err := s.Exec(t.Context(), shell("true")); !errors.Is(err, runner.ErrSessionEnded) {
			t.Fatalf("a closed session gave %v", err)
		}
	})
}

func TestARefusedStartLeavesTheSessionOpen(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		for want, c := range map[string]runner.Command{
			"no-such-program": {Args: []string{"no-such-program"}},
			"cannot start in": {Args: []string{"true"}, Dir: "missing"},
			"NUL":             {Args: []string{"echo", "a\x00b"}},
			"no command":      {},
		} {
			if _, err := s.Exec(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v gave %v, want %q", c.Args, err, want)
			}
		}
		equal(t, "the output", s.output("echo alive"), "alive\n")
	})
}

func TestAStoppedCommandEndsWithAllThatItStarted(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		s.output("sleep 301 >/dev/null 2>&1 &")
		const escaping = "(setsid sleep 302 &); ulimit -m 1000 2>/dev/null; (sleep 302 &); sleep 302"

		ctx, cancel := context.WithCancel(t.Context())
		p, err := s.Exec(ctx, shell(escaping))
		lab.Check(t, err)
		lab.Await(t, "three processes", func() bool { return s.sleepers("302") == 3 })
		cancel()
		equal(t, "the cause", p.Wait().Cause, runner.Cancelled)
		equal(t, "what is left of the cancelled command", s.sleepers("302"), 0)

		slow := shell(escaping)
		slow.Timeout = 300 * time.Millisecond
		result, _ := s.run(slow)
		equal(t, "the cause", result.Cause, runner.TimedOut)
		equal(t, "what is left after the timeout", s.sleepers("302"), 0)
		equal(t, "what the first command left", s.sleepers("301"), 1)
	})
}

// lateContext never calls those who wait for its end, as if their goroutines had yet to run.
type lateContext struct{ context.Context }

func (lateContext) Value(any) any                { return nil }
func (lateContext) AfterFunc(func()) func() bool { return func() bool { return true } }

func TestACancelledCommandIsNotBlamedForItsBrokenPipe(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		reader, writer := io.Pipe()
		c := shell("sleep 303 >/dev/null & exec yes")
		c.Stdout = writer
		p, err := s.Exec(lateContext{ctx}, c)
		lab.Check(t, err)
		lab.Await(t, "the background process", func() bool { return s.sleepers("303") == 1 })
		cancel()
		reader.Close()
		equal(t, "the cause", p.Wait().Cause, runner.Cancelled)
		lab.Await(t, "the end of the background process", func() bool { return s.sleepers("303") == 0 })
	})
}

func TestCommandsRunAtOnceAndSignalEachOther(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		var all sync.WaitGroup
		for i := range 40 {
			all.Go(func() {
				if _, out := s.run(shell(fmt.Sprint("echo ", i))); out != fmt.Sprintln(i) {
					t.Errorf("command %d printed %q", i, out)
				}
			})
		}
		all.Wait()
		server := s.start(shell("echo $$ >/tmp/pid.new; mv /tmp/pid.new /tmp/pid; exec sleep 300"))
		s.output("until [ -e /tmp/pid ]; do sleep 0.01; done; kill $(cat /tmp/pid)")
		equal(t, "the status", server.Wait().Exit, 128+int(syscall.SIGTERM))
		other := s.start(runner.Command{Args: []string{"sleep", "300"}})
		other.Signal(syscall.SIGUSR1)
		equal(t, "the status", other.Wait().Exit, 128+int(syscall.SIGUSR1))
	})
}

func TestACommandHasItsOwnTerminal(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		keys, typing := io.Pipe()
		var screen strings.Builder
		c := shell("stty size; : >ready; read line; stty size; echo got $line >/dev/tty")
		c.Terminal, c.Stdin, c.Stdout = &runner.TerminalSize{Rows: 24, Columns: 80}, keys, &screen
		p := s.start(c)
		lab.Await(t, "the first size", func() bool { _, err := os.Stat("ready"); return err == nil })
		p.Resize(runner.TerminalSize{Rows: 30, Columns: 100})
		_, err := io.WriteString(typing, "hello\n")
		lab.Check(t, err)
		equal(t, "the status", p.Wait().Exit, 0)
		equal(t, "the screen", screen.String(), "24 80\r\nhello\r\n30 100\r\ngot hello\r\n")
	})
}

func TestAReaderThatStopsCostsOnlyItsCommand(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		unread, stalled := io.Pipe()
		defer unread.Close()
		p := s.start(runner.Command{Args: []string{"head", "-c", "10000000", "/dev/zero"}, Stdout: stalled, Timeout: 300 * time.Millisecond})
		equal(t, "the other command's output", s.output("echo alive"), "alive\n")
		equal(t, "the cause", p.Wait().Cause, runner.TimedOut)
	})
}

func TestTheSessionsTimeoutEndsEveryCommand(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing+`quota { timeout = "2s" }`, runner.Options{})
		result, _ := s.run(shell("sleep 300"))
		equal(t, "the command's cause", result.Cause, runner.TimedOut)
		equal(t, "the session's cause", s.Wait().Cause, runner.TimedOut)
	})
}

func TestADenialBelongsToItsCommand(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		bystander := s.start(runner.Command{Args: []string{"sleep", "300"}})
		result, _ := s.run(shell("echo a >plain && echo b >.env"))
		if result.Exit == 0 || len(result.Denials) != 1 || !strings.Contains(result.Denials[0].String(), ".env") {
			t.Fatalf("status %d, denials %v", result.Exit, result.Denials)
		}
		bystander.Kill()
		equal(t, "the bystander's denials", len(bystander.Wait().Denials), 0)
	})
}

func BenchmarkExec(b *testing.B) {
	s := open(b, editing, runner.Options{Workspace: b.TempDir()})
	for b.Loop() {
		s.start(runner.Command{Args: []string{"true"}}).Wait()
	}
}
