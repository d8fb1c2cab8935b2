// Package sessions tests the Go API of sessions on the real kernel, as root and as an ordinary user.
package sessions

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func TestMain(m *testing.M) {
	runner.Init()
	lab.Main(m)
}

const editing = `capabilities = ["full_file", "spawn_process"]
paths {
  write = ["./"]
  deny  = ["./**/.env"]
}
`

// inBox is set in the copy of this program that runs one test as a box's user.
const inBox = "SBXC_TEST_IN_BOX"

// eachUser runs a top-level test in a process of root's and in one of an ordinary user's. Each starts in an empty workspace.
func eachUser(t *testing.T, test func()) {
	if os.Getenv(inBox) != "" {
		test()
		return
	}
	name, program := t.Name(), "/proc/self/exe"
	if lab.Guest() != "" {
		program = lab.ReachableCopy(t)
	}
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Command(program, "-test.v", "-test.timeout=5m", "-test.run=^"+regexp.QuoteMeta(name)+"$")
		cmd.Env = append(cmd.Env, inBox+"=1", "CI="+os.Getenv("CI"), "SBXC="+lab.Sbxc(t), "SBXC_TEST_TOOLS="+os.Getenv("SBXC_TEST_TOOLS"),
			"SBXC_TEST_BINARIES="+os.Getenv("SBXC_TEST_BINARIES"), lab.GuestVariable+"="+lab.Guest())
		if lab.Guest() != "" {
			cmd.Env = append(cmd.Env, underRuntime+"=qemu")
		}
		out, err := cmd.CombinedOutput()
		if err != nil || !bytes.Contains(out, []byte("--- PASS: "+name)) {
			t.Fatalf("%v\n%s", err, out)
		}
		t.Logf("%s", out)
	})
}

// session adds to a session what most tests need.
type session struct {
	*runner.Session
	t testing.TB
}

// open opens a session in the current directory, and closes it at the end of the test.
func open(t testing.TB, body string, options runner.Options) session {
	t.Helper()
	file := filepath.Join(t.TempDir(), "test.sbx")
	lab.Check(t, os.WriteFile(file, []byte("policy \"test\" {\n"+body+"\n}\n"), 0o644))
	source, err := lang.Load(file, lang.Options{})
	lab.Check(t, err)
	// Under emulation the default timeout is too short.
	if p := source.Policies[0]; lab.Guest() != "" && !strings.Contains(body, "timeout") {
		quotas := map[policy.QuotaName]policy.Limit{policy.QuotaTimeout: {Unlimited: true, Text: "unlimited"}}
		maps.Copy(quotas, p.Quotas)
		p.Quotas = quotas
	}
	b, err := compile.ForLaunch(source.Policies[0])
	lab.Check(t, err)
	s, err := runner.Open(t.Context(), b, withRuntime(options))
	lab.Check(t, err)
	t.Cleanup(func() { s.Close() })
	return session{s, t}
}

func withRuntime(options runner.Options) runner.Options {
	options.Runtime, options.Accel, options.Guest = cmp.Or(options.Runtime, runner.Runtime(os.Getenv(underRuntime))), runner.TCG, lab.Guest()
	return options
}

func shell(script string) runner.Command { return runner.Command{Args: []string{"sh", "-c", script}} }

func (s session) start(c runner.Command) *runner.Process {
	s.t.Helper()
	p, err := s.Exec(s.t.Context(), c)
	lab.Check(s.t, err)
	return p
}

// run runs a command to its end, and returns its result and its output on both streams.
func (s session) run(c runner.Command) (*runner.Result, string) {
	s.t.Helper()
	var stdout, stderr strings.Builder
	c.Stdout, c.Stderr = &stdout, &stderr
	result := s.start(c).Wait()
	return result, stdout.String() + stderr.String()
}

// output returns the output of a script that must succeed.
func (s session) output(script string) string {
	s.t.Helper()
	result, out := s.run(shell(script))
	if result.Exit != 0 {
		s.t.Fatalf("%s: status %d (%s)\n%s", script, result.Exit, result.Message, out)
	}
	return out
}

// sleepers counts the session's processes that run sleep with this argument.
func (s session) sleepers(seconds string) int {
	s.t.Helper()
	const list = `for p in /proc/[0-9]*; do if read name <$p/comm && [ "$name" = sleep ]; then read args <$p/cmdline; echo "$args."; fi; done 2>/dev/null; true`
	// The shell drops the NULs.
	return strings.Count(s.output(list), "sleep"+seconds+".")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %#v, want %#v", what, got, want)
	}
}
