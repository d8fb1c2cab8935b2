package sessions

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/runner"
)

// underRuntime names the runtime of every session that a box's copy of this program opens.
const underRuntime = "SBXC_TEST_RUNTIME"

// everywhere lists the tests that also run under each runtime.
var everywhere = []string{
	"TestCommandsShareScratchAndHaveTheirOwnSettings",
	"TestARefusedStartLeavesTheSessionOpen",
	"TestAStoppedCommandEndsWithAllThatItStarted",
	"TestCommandsRunAtOnceAndSignalEachOther",
	"TestACommandHasItsOwnTerminal",
	"TestAReaderThatStopsCostsOnlyItsCommand",
	"TestADenialBelongsToItsCommand",
	"TestFileCallsSeeWhatCommandsSee",
	"TestFileCallsAreConfined",
	"TestInputAndOutputRulesHoldForFileCalls",
	"TestACommandIsConfinedAsARunIs",
	"TestALaterDeniedFileIsMasked",
}

func TestSessionsUnderEachRuntime(t *testing.T) {
	// A runtime's guest is this program, which an ordinary user cannot reach where go test has built it.
	content, err := os.ReadFile("/proc/self/exe")
	lab.Check(t, err)
	program := filepath.Join(lab.NewBox(t, false).Dir("/var/tmp"), "sessions.test")
	lab.Check(t, os.WriteFile(program, content, 0o755))
	for _, runtime := range []string{"runc", "crun"} {
		t.Run(runtime, func(t *testing.T) {
			lab.Program(t, runtime)
			for _, name := range everywhere {
				t.Run(name, func(t *testing.T) {
					lab.EachUser(t, func(t *testing.T, b *lab.Box) {
						cmd := b.Command(program, "-test.v", "-test.timeout=2m", "-test.run=^"+name+"$")
						cmd.Env = append(cmd.Env, inBox+"=1", underRuntime+"="+runtime)
						if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+name)) {
							t.Fatalf("%v\n%s", err, out)
						}
					})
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
		_, err = runner.Run(t.Context(), b, runner.Options{Args: shell(survey).Args, Runtime: runner.Runtime(os.Getenv(underRuntime)), Stdout: &inRun, Stderr: &inRun})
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
