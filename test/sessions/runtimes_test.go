package sessions

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// underRuntime names the runtime of every session that a box's copy of this program opens.
const underRuntime = "SBXC_TEST_RUNTIME"

var thorough = flag.Bool("thorough", false, "run the sessions under every runtime as root too")

// everywhere lists the tests that also run under each runtime.
var everywhere = []string{
	"TestCommandsShareScratchAndHaveTheirOwnSettings",
	"TestARefusedStartLeavesTheSessionOpen",
	"TestAStoppedCommandEndsWithAllThatItStarted",
	"TestCommandsRunAtOnceAndSignalEachOther",
	"TestAReaderThatStopsCostsOnlyItsCommand",
	"TestFileCallsSeeWhatCommandsSee",
	"TestFileCallsAreConfined",
	"TestInputAndOutputRulesHoldForFileCalls",
	"TestACommandIsConfinedAsARunIs",
	"TestALaterDeniedFileIsMasked",
	"TestABudgetCostsOneCommand",
	"TestASessionEndsIfKillingFreesTooLittle",
	"TestATerminalTakesKeysAndSizes",
	"TestKeysDoNotOvertakeAResize",
	"TestStreamsArriveWholeAndInOrder",
	"TestALoneCommandGetsItsDenials",
}

// withTheHostsKernel lists those that gVisor cannot pass: it may have no /dev/tty, and does not say who changes a file.
var withTheHostsKernel = []string{
	"TestACommandHasItsOwnTerminal",
	"TestADenialBelongsToItsCommand",
	"TestEachCommandCanBeUndone",
}

func TestSessionsUnderEachRuntime(t *testing.T) {
	program := lab.ReachableCopy(t)
	for _, runtime := range []string{"runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			lab.Program(t, runtime)
			names := everywhere
			if runtime != "runsc" {
				names = slices.Concat(names, withTheHostsKernel)
			}
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					test := func(t *testing.T, b *lab.Box) {
						cmd := b.Command(program, "-test.v", "-test.timeout=3m", "-test.run=^"+name+"$")
						cmd.Env = append(cmd.Env, inBox+"=1", underRuntime+"="+runtime, "SBXC="+lab.Sbxc(t))
						if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+name)) {
							t.Fatalf("%v\n%s", err, out)
						}
					}
					if runtime == "runc" || *thorough {
						lab.EachUser(t, test)
						return
					}
					t.Parallel()
					test(t, lab.NewBox(t, false))
				})
			}
		})
	}
}

func TestACommandIsConfinedAsARunIs(t *testing.T) {
	eachUser(t, func() {
		const body = editing + `quota { open_files = 100 }`
		const survey = `id -u; hostname; umask; ulimit -n; ulimit -c; grep -E '^(Cap|NoNewPrivs|Seccomp:|Sig(Blk|Ign))' /proc/self/status
			echo /* /dev/* /dev/.sbxc/*; cd /proc/self/fd && echo *; cd "$OLDPWD"
			try() { if (eval "$1") >/dev/null 2>&1; then echo "can $1"; else echo "cannot $1"; fi; }
			try 'echo a >plain'; try 'cat .env'; try 'echo a >.env'; try 'echo a >/usr/new'; try 'cp /bin/true tool'; try ./tool
			try 'unshare -U true'; try 'chroot / true'; try 'cat /dev/.sbxc/spec'`
		lab.Check(t, os.WriteFile(".env", []byte("private"), 0o644))
		s := open(t, body, runner.Options{})
		result, inSession := s.run(shell(survey))
		equal(t, "the runtime", result.Enforcement.Runtime, os.Getenv(underRuntime))
		if !strings.Contains(inSession, "can echo a >plain\ncannot cat .env\ncannot echo a >.env\n") {
			t.Fatalf("the command printed:\n%s", inSession)
		}
		s.Close()

		file := filepath.Join(t.TempDir(), "test.sbx")
		lab.Check(t, os.WriteFile(file, []byte("policy \"test\" {\n"+body+"\n}\n"), 0o644))
		source, err := lang.Load(file, lang.Options{})
		lab.Check(t, err)
		b, err := compile.ForLaunch(source.Policies[0])
		lab.Check(t, err)
		var inRun strings.Builder
		_, err = runner.Run(t.Context(), b, withRuntime(runner.Options{Args: shell(survey).Args, Stdout: &inRun, Stderr: &inRun}))
		lab.Check(t, err)
		equal(t, "what a command sees", inSession, inRun.String())
	})
}

func TestALaterDeniedFileIsMasked(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		lab.Check(t, os.WriteFile("plain", []byte("public"), 0o644))
		lab.Check(t, os.WriteFile(".env", []byte("private"), 0o644))
		lab.Await(t, "the mask", func() bool {
			_, out := s.run(shell("cat plain .env 2>/dev/null"))
			return out == "public"
		})
	})
}

func TestKeysDoNotOvertakeAResize(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		keys, typing := io.Pipe()
		sizes, screen := io.Pipe()
		c := runner.Command{Args: []string{"python3", "-c", "import os\nwhile input(): print(os.get_terminal_size().lines)"}}
		c.Terminal, c.Stdin, c.Stdout = &runner.TerminalSize{Rows: 24, Columns: 80}, keys, screen
		p, lines := s.start(c), bufio.NewScanner(sizes)
		defer p.Kill()
		defer sizes.Close()
		for rows := uint16(1); rows <= 200 && !t.Failed(); rows++ {
			// The earlier sizes keep init busy.
			for columns := range uint16(20) {
				p.Resize(runner.TerminalSize{Rows: 1000, Columns: columns})
			}
			p.Resize(runner.TerminalSize{Rows: rows, Columns: 80})
			_, err := io.WriteString(typing, "size\n")
			lab.Check(t, err)
			for lines.Scan() && lines.Text() == "size" {
			}
			equal(t, "the rows", lines.Text(), fmt.Sprint(rows))
		}
	})
}

func TestATerminalTakesKeysAndSizes(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		keys, typing := io.Pipe()
		var screen strings.Builder
		c := shell(`stty size; : >first; read line; stty size; echo got $line; trap 'exit 9' INT; : >second; while :; do sleep 0.05; done`)
		c.Terminal, c.Stdin, c.Stdout = &runner.TerminalSize{Rows: 24, Columns: 80}, keys, &screen
		p := s.start(c)
		reach := func(file string) { lab.Await(t, file, func() bool { _, err := os.Stat(file); return err == nil }) }
		reach("first")
		p.Resize(runner.TerminalSize{Rows: 30, Columns: 100})
		_, err := io.WriteString(typing, "hello\n")
		lab.Check(t, err)
		reach("second")
		// The terminals of an old gVisor make no signal of Ctrl-C.
		if os.Getenv(underRuntime) == "runsc" {
			p.SignalGroup(syscall.SIGINT)
		} else {
			_, err = io.WriteString(typing, "\x03")
			lab.Check(t, err)
		}
		equal(t, "the status", p.Wait().Exit, 9)
		equal(t, "the screen", strings.TrimSuffix(screen.String(), "^C"), "24 80\r\nhello\r\n30 100\r\ngot hello\r\n")
	})
}

func TestStreamsArriveWholeAndInOrder(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing, runner.Options{})
		input := strings.Repeat("0123456789abcde\n", 200_000)
		_, out := s.run(runner.Command{Args: []string{"cat"}, Stdin: strings.NewReader(input)})
		equal(t, "that a large input comes back", out == input, true)
		_, out = s.run(runner.Command{Args: []string{"head", "-n1"}, Stdin: strings.NewReader(input)})
		equal(t, "the output of a command that leaves its input", out, input[:16])

		var both strings.Builder
		c := shell("echo 1; echo 2 >&2; echo 3 >/dev/stdout; kill -TERM 1 2>/dev/null; for fd in 0 1; do (echo junk >/proc/1/fd/$fd) 2>/dev/null; done; sleep 300 &")
		c.Stdout, c.Stderr = &both, &both
		s.start(c).Wait()
		equal(t, "both streams", both.String(), "1\n2\n3\n")

		unread, stalled := io.Pipe()
		defer unread.Close()
		flood := s.start(runner.Command{Args: []string{"head", "-c", "10000000", "/dev/zero"}, Stdout: stalled})
		equal(t, "the next command's output", s.output("echo alive"), "alive\n")
		unread.Close()
		equal(t, "the status once the reader has gone", flood.Wait().Exit, 128+int(syscall.SIGPIPE))
	})
}

func TestALoneCommandGetsItsDenials(t *testing.T) {
	eachUser(t, func() {
		lab.Program(t, "python3")
		s := open(t, editing, runner.Options{})
		// The policy has no egress, so no packet leaves the sandbox's namespace.
		for _, probe := range [][2]string{
			{"echo a >plain && echo b >.env", ".env"},
			{"getent hosts other.example.com", "other.example.com"},
			{`python3 -c 'import socket; socket.socket().connect(("203.0.113.7", 443))'`, "egress"},
		} {
			if result, out := s.run(shell(probe[0])); result.Exit == 0 || len(result.Denials) != 1 || !strings.Contains(result.Denials[0].String(), probe[1]) {
				t.Errorf("%s: status %d, denials %v\n%s", probe[0], result.Exit, result.Denials, out)
			}
		}
		result, _ := s.run(shell("true"))
		equal(t, "the next command's denials", len(result.Denials), 0)
		s.Close()

		// The proxy refuses this name without looking it up.
		s = open(t, `capabilities = ["full_network"]`+"\n"+`egress "api" { hosts = ["api.example.com"] }`, runner.Options{})
		result, _ = s.run(runner.Command{Args: []string{"python3", "-S", "-c", `import socket; socket.create_connection(("other.example.com", 443)).recv(1)`}})
		if len(result.Denials) != 1 || !strings.Contains(result.Denials[0].String(), "other.example.com") {
			t.Errorf("with egress, the denials are %v", result.Denials)
		}
	})
}

func TestABudgetCostsOneCommand(t *testing.T) {
	eachUser(t, func() {
		lab.Program(t, "python3")
		s := open(t, editing+"quota {\nmemory = \"128MiB\"\nprocesses = 12\n}", runner.Options{})
		server := s.start(runner.Command{Args: []string{"sleep", "300"}})
		// Under gVisor a sudden allocation can end the session, so this one takes 100 MiB a second.
		const growing = `python3 -c 'import time; held = [time.sleep(0.01) or b"x" * (1 << 20) for _ in range(400)]; time.sleep(40)'`
		for quota, script := range map[policy.QuotaName]string{
			policy.QuotaMemory:    "sleep 303 & " + growing,
			policy.QuotaProcesses: "for i in $(seq 36); do sleep 303 & done; wait",
		} {
			result, _ := s.run(shell(script))
			equal(t, "the quota of "+script, result.Quota, quota)
			equal(t, "what is left of "+script, s.sleepers("303"), 0)
			s.survives(server)
		}
	})
}
