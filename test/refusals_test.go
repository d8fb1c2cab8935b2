package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// withoutBroker returns a command that runs a script beneath a seccomp listener.
func withoutBroker(b *lab.Box, policy string, flags []string, script string) *exec.Cmd {
	return b.Command("/usr/bin/python3", slices.Concat([]string{"-c", listenerScript, lab.Sbxc(b.T), "run", b.Policy(policy)}, flags, []string{"--", "sh", "-c", script})...)
}

func TestARefusedChangeIsReportedOnceWithItsRuleAndItsFix(t *testing.T) {
	const guards = `protect = ["./conf/hook", "**/tasks/run", "./linked"]`
	for name, c := range map[string]struct{ host, inside, access, entry string }{
		"a protected path":    {"mkdir conf", "mkdir conf/hook", "write ./conf/hook", "./conf/hook"},
		"a pinned directory":  {"mkdir conf", "rmdir conf", "delete ./conf", "./conf/hook"},
		"a file as a parent":  {"true", "echo > conf", "write ./conf", "./conf/hook"},
		"a link under a glob": {"true", "ln -s a tasks", "write ./tasks", "**/tasks/run"},
		"a link's target":     {"mkdir s; ln -s s linked", "echo > s/a", "write ./s/a", "./linked"},
		"a link on the way":   {"echo > a; ln -s a via; ln -s via linked", "rm via", "delete ./via", "./linked"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(c.host)
				for _, flags := range [][]string{nil, {"--trace"}} {
					outcome, report := reported(b, guardedBy(guards), flags, "sh", "-c", "for i in 1 2 3; do ("+c.inside+") 2> /dev/null; done; true")
					if len(report.Denials) != 1 {
						t.Fatalf("with %q the denials are %+v", flags, report.Denials)
					}
					d := report.Denials[0]
					if d.Access.String() != c.access || d.Count != 3 || !strings.Contains(d.Reason, c.entry) || !strings.Contains(d.Fix, "paths.") {
						t.Errorf("with %q the denial is %+v", flags, d)
					}
					if want := "sbxc: denied: " + c.access + " (" + d.Reason + ")\nsbxc: to allow " + c.access + ": " + d.Fix + "\n"; outcome.Stderr != want {
						t.Errorf("with %q, want\n%sgot\n%s", flags, want, outcome.Stderr)
					}
					b.Sbxc("audit", "show").Shows("to allow it: " + d.Fix).Shows("2 more")
				}
			})
		})
	}
}

func TestARefusedChangeIsReportedWhileTheCommandRuns(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		policy := guardedBy(`protect = ["**/*hook"]`)
		run := startLive(b, b.Sandboxed(policy, nil, "sh", "-c", `mkdir "$(printf '\033[2Jhook')" 2> /dev/null; read -r _`))
		run.await(`to allow write `)
		if strings.Contains(run.text(), "\x1b") {
			b.T.Errorf("a control character got through: %q", run.text())
		}
		run.send("\n")
		run.ends(0, "")

		s := startShell(b, policy)
		s.typeKeys("box sh -c 'read a; mkdir hook; read a; stty raw; mkdir raw-hook 2> /dev/null; echo $((6*7)); head -c1'\n")
		s.awaitRaw()
		s.typeKeys("\n", "sbxc: to allow write ./hook")
		// A program that draws the screen is not disturbed.
		s.typeKeys("\n", "42")
		s.expectAbsent("denied: write ./raw-hook")
		s.typeKeys("q", "denied: write ./raw-hook", "host>")
	})
}

func TestWithoutABrokerARefusedChangeIsReportedAtTheEnd(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Finish(withoutBroker(b, guardedBy(`protect = ["./hook"]`), nil, "echo > hook")).Says("denied: write ./hook").Says("to allow write ./hook")
		b.Sbxc("audit", "show").Shows("to allow it: ")
	})
}
