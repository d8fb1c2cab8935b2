package test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	approveMigrations = `approve = ["./db/migrations"]`
	// logQuestions notes each access, and declines those that contain "no".
	logQuestions = `sed 's/.*"access":"\([^"]*\)".*/\1/' | tee -a ~/asked | grep -qv no`
	notApproved  = `paths.approve "./db/migrations" asks for approval, which was not given`
)

func withApprover(b *lab.Box, approver, script string, flags ...string) lab.Outcome {
	return b.Finish(b.Sandboxed(guardedBy(approveMigrations), append(flags, "--approver", approver), "sh", "-c", script))
}

func TestEachPathBeneathAnApproveEntryIsAskedAboutOnce(t *testing.T) {
	for _, runtime := range []string{"", "runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host("mkdir -p db/migrations; echo old > db/migrations/old")
				withApprover(b, logQuestions, "echo > free; cd db/migrations; cat old; echo 1 > yes; echo 2 >> yes; echo > no; echo > no; rm old", "--runtime", runtime).
					Exits(0).Prints("old\n").Says("denied: write ./db/migrations/no (" + notApproved)
				if asked := b.Read("~/asked"); asked != "write ./db/migrations/yes\nwrite ./db/migrations/no\ndelete ./db/migrations/old\n" {
					t.Errorf("the approver was asked\n%s", asked)
				}
				if got := b.Host("ls db/migrations; cat db/migrations/yes"); got != "yes\n1\n2\n" {
					t.Errorf("the directory holds\n%s", got)
				}
				b.Sbxc("audit", "show").Shows("approved").Shows("declined")
			})
		})
	}
}

func TestNoChangeGetsPastAnApproveEntry(t *testing.T) {
	const filled = "mkdir -p db/migrations; echo > db/migrations/no"
	for name, c := range map[string]struct{ host, inside string }{
		"its mode":                 {filled, "chmod +x db/migrations/no"},
		"through a link":           {filled + "; ln -s db/migrations/no l", "echo x > l"},
		"a hard link out":          {filled, "ln db/migrations/no alias"},
		"a rename out":             {filled, "mv db/migrations/no a"},
		"a rename over":            {filled + "; echo > a", "mv a db/migrations/no"},
		"a parent renamed":         {filled, "mv db other"},
		"a directory renamed in":   {"mkdir -p db/migrations a/b; echo > a/b/no", "mv a db/migrations"},
		"a parent renamed in":      {"mkdir -p a/migrations; echo > a/migrations/no", "mv a db"},
		"an exchange":              {"mkdir -p db/migrations a; echo > a/no", `python3 -c 'import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b"db/migrations", -100, b"a", 2) != 0)'`},
		"a link as a parent":       {"mkdir -p a/migrations", "ln -s a db"},
		"a linked parent replaced": {"mkdir -p a/migrations; ln -s a db", "rm db"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(c.host)
				before := tree(b)
				if withApprover(b, `! grep -Eq '"access":"[^"]*/(no|db)"'`, c.inside).Fails().Says(notApproved); tree(b) != before {
					t.Errorf("the workspace changed from\n%s\nto\n%s", before, tree(b))
				}
				withApprover(b, "true", c.inside).Exits(0).Quiet()
			})
		})
	}
}

func TestAnOpenQuestionHoldsUpNoOtherChange(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("./db/migrations")
		const approver = "touch asked; until test -e go; do sleep 0.01; done"
		withApprover(b, approver, "echo > db/migrations/a & until test -e asked; do sleep 0.01; done; ! test -e db/migrations/a && echo > go && wait $!").Exits(0)
		// The run ends without the answer.
		withApprover(b, "touch again; sleep 100", "echo > db/migrations/b & until test -e again; do sleep 0.01; done").Exits(0)
		if got := b.Host("ls db/migrations"); got != "a\n" {
			t.Errorf("the directory holds\n%s", got)
		}
	})
}

func TestAChangeIsRefusedWithoutAWorkingApprover(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("./db/migrations")
		const script = "echo > db/migrations/a"
		withApprover(b, "kill -SEGV $$", script).Fails().Says(notApproved)
		withApprover(b, "./missing", script).Fails().Says("cannot start the approver").Says(notApproved)
		noTerminal := b.Sandboxed(guardedBy(approveMigrations), nil, "sh", "-c", script)
		noTerminal.SysProcAttr.Setsid = true
		if b.Finish(noTerminal).Fails().Says("there is no approver").Says("with --approver"); b.Exists("./db/migrations/a") {
			t.Error("the file was created")
		}
	})
}

func TestAChangeIsAskedAboutOnTheTerminal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("./db/migrations")
		s := startShell(b, guardedBy(approveMigrations))
		s.typeKeys("box touch db/migrations/a db/migrations/b\n", "sbxc: allow write ./db/migrations/a? [y/N] ")
		s.typeKeys("n\n", "/b? [y/N] ")
		s.typeKeys("y\n", "host>")
		if got := b.Host("ls db/migrations"); got != "b\n" {
			t.Errorf("the directory holds\n%s", got)
		}
	})
}

func TestWithoutABrokerApprovalIsAskedBeforeTheWritesAreApplied(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p db/migrations/old; echo > db/migrations/old/no")
		b.Finish(withoutBroker(b, guardedBy(approveMigrations), []string{"--approver", logQuestions},
			"echo > free; cd db/migrations; echo > yes; mkdir no; echo > no/a; rm -r old")).
			Exits(0).Says("denied: write ./db/migrations/no (" + notApproved).Says("the workload's version is in")
		if got := strings.Fields(b.Host("find free db/migrations/* | sort")); strings.Join(got, " ") != "db/migrations/old db/migrations/old/no db/migrations/yes free" {
			t.Errorf("the workspace holds %q", got)
		}
		if asked := b.Read("~/asked"); strings.Count(asked, "\n") != 3 {
			t.Errorf("the approver was asked\n%s", asked)
		}
		alone := withoutBroker(b, guardedBy(approveMigrations), nil, "echo > db/migrations/b")
		alone.SysProcAttr.Setsid = true
		if b.Finish(alone).Says("there is no approver"); b.Exists("./db/migrations/b") {
			t.Error("the file was created")
		}
	})
}
