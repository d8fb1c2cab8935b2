package test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// TestTheHostsGitRunsNothingThatTheWorkloadPlants shows that each attack works without git's rules.
func TestWithoutABrokerTheHostsGitRunsNothingThatTheWorkloadPlants(t *testing.T) {
	t.Parallel()
	for name, attack := range gitAttacks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := lab.NewBox(t, false)
			ran, said := attack.ranOnHost(b, func(script string) lab.Outcome { return b.Finish(withoutBroker(b, gitRules, nil, script)) })
			if ran || !strings.Contains(said, "git's rules") || !strings.Contains(said, "the write broker cannot run here") {
				t.Errorf("the code ran: %v; sbxc said: %s", ran, said)
			}
		})
	}
}

func TestEverydayGitSurvivesStaging(t *testing.T) {
	// Without a broker, a local clone can link only to objects that this run has written.
	const rewriteObjects = `for f in $(find . -path '*/objects/*' -type f); do cp -p $f $f.new; mv -f $f.new $f; done` + "\n"
	t.Parallel()
	for name, c := range gitWork {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			outside := lab.NewBox(t, false)
			gitWorkspace(outside, c.host)
			outside.Host(gitShell + c.work)
			want := outside.Host(describeRepositories)
			for _, brokered := range []bool{true, false} {
				b := lab.NewBox(t, false)
				gitWorkspace(b, c.host)
				cmd := withoutBroker(b, gitRules, nil, rewriteObjects+gitShell+c.work)
				if brokered {
					cmd = b.Sandboxed(gitRules, approveAllFlags, "sh", "-c", gitShell+c.work)
				}
				b.Finish(cmd).Exits(0).Hides("denied").Hides("was not").Hides("not applied")
				if got := b.Host(describeRepositories); got != want {
					t.Errorf("with a broker: %v; inside:\n%s\noutside:\n%s", brokered, got, want)
				}
			}
		})
	}
}

func TestWithoutABrokerACommitIsAppliedAndTheHookBesideItIsNot(t *testing.T) {
	const script = gitShell + "echo b > b; commit; git remote add new ./new; plant .git/hooks/pre-commit"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		gitWorkspace(b, "")
		b.Finish(withoutBroker(b, gitRules, dryRunFlags, script)).Exits(0).Says("denied: write ./.git/hooks/pre-commit (git's rules")
		b.Finish(withoutBroker(b, gitRules+"\nundo {}", nil, script)).Exits(0).Says("denied: write ./.git/hooks/pre-commit (git's rules").Says("the workload's version is in")
		const state = "git status -s; git fsck; git rev-list --count HEAD; git remote"
		if got := b.Host(state); got != "2\nnew\norigin\n" || b.Exists("./.git/hooks/pre-commit") {
			t.Errorf("after the run the host has %q", got)
		}
		if b.Sbxc("undo").Exits(0); b.Host(state) != "1\norigin\n" {
			t.Errorf("after undo the host has %q", b.Host(state))
		}
	})
}

// The pointer is harmless only if the link is removed first, which fails once the host has touched it.
func TestAStagedChangeIsSkippedIfOneThatGitsRulesCountedOnFails(t *testing.T) {
	const script = gitShell + "rm away; mkdir s; echo gitdir: ../away/g > s/.git; echo x > z"
	for approver, applies := range map[string]bool{"true": true, ": ; touch -h -d 2001-01-01 away": false} {
		for _, brokered := range []bool{true, false} {
			b, flags := lab.NewBox(t, false), []string{"--review", "--approver", approver}
			gitWorkspace(b, "ln -s ~/cache away")
			cmd := withoutBroker(b, gitRules, flags, script)
			if brokered {
				cmd = b.Sandboxed(gitRules, flags, "sh", "-c", script)
			}
			if outcome := b.Finish(cmd).Exits(0); b.Exists("./s/.git") != applies || !b.Exists("./z") {
				t.Errorf("with a broker: %v; with the approver %q sbxc said: %s", brokered, approver, outcome.Stderr)
			}
		}
	}
}

// The pointer is harmless only once the link is gone, and is applied before the link is removed.
func TestAReviewThatIsAppliedInPartKeepsToGitsRules(t *testing.T) {
	for name, c := range map[string]struct {
		more, approver string
		applies        bool
	}{
		"nothing is left out":       {"mkfifo other", "true", true},
		"a FIFO replaces the link":  {"mkfifo way", "true", false},
		"the host touches the link": {"true", ": ; touch -h -d 2001-01-01 way", false},
	} {
		t.Run(name, func(t *testing.T) {
			b := lab.NewBox(t, false)
			gitWorkspace(b, "ln -s ~/cache way")
			script := "rm way; mkdir s; echo gitdir: ../way/g > s/.git; " + c.more
			outcome := b.Finish(b.Sandboxed(gitRules, []string{"--review", "--approver", c.approver}, "sh", "-ec", script)).Exits(0)
			if b.Exists("./s/.git") != c.applies {
				t.Errorf("sbxc said: %s", outcome.Stderr)
			}
		})
	}
}

func TestAReviewMovesARepositoryWithItsHooksAndSettings(t *testing.T) {
	b := lab.NewBox(t, false)
	gitWorkspace(b, withLibrary+"git -C lib0 config alias.x '!true'; plant lib0/.git/hooks/update")
	b.Finish(b.Sandboxed(gitRules, approveAllFlags, "mv", "lib0", "lib")).Exits(0).Hides("not applied").Hides("denied")
	b.Host("test ! -e lib0; test -x lib/.git/hooks/update; git -C lib x")
}

func TestWithoutABrokerProtectHoldsThroughLinks(t *testing.T) {
	const guards = `protect = ["./conf/hook", "**/tasks/run"]`
	for name, c := range map[string]struct{ host, inside, planted string }{
		"a missing target":    {"mkdir -p conf/hook s; ln -s ../../s/missing conf/hook/l", "echo x > s/missing", "conf/hook/l"},
		"a link on the way":   {"mkdir -p conf/hook; ln -s ../../way/f conf/hook/l", "mkdir s; echo x > s/f; ln -s s way", "conf/hook/l"},
		"a replaced link":     {"mkdir -p conf/hook; ln -s none via; ln -s ../../via conf/hook/l", "rm via; echo x > via", "conf/hook/l"},
		"a link under a glob": {"true", "mkdir s; echo x > s/run; ln -s s tasks", "tasks/run"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(c.host)
				b.Finish(withoutBroker(b, guardedBy(guards), nil, c.inside)).Says("sbxc: denied: ")
				b.Host("test ! -e " + c.planted + "; rm -rf *; " + c.host)
				b.Finish(withoutBroker(b, guardedBy(`protect = ["./unrelated"]`), nil, c.inside)).Exits(0).Hides("denied")
				b.Host("test -e " + c.planted)
			})
		})
	}
}

func TestWithoutABrokerADirectoryIsMovedByCopying(t *testing.T) {
	const script = `python3 -c 'import os; os.rename("src", "lib")'; mv src lib`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("mkdir -p src/deep; echo x > src/deep/f")
		b.Finish(withoutBroker(b, guardedBy(`protect = ["./hook"]`), nil, script)).Exits(0).Says("Invalid cross-device link").Hides("was not")
		b.Host("test ! -e src; grep -q x lib/deep/f")
	})
}
