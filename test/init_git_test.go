package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// underInit runs a script under the policy that init has written.
func underInit(b *lab.Box, script string) lab.Outcome {
	b.T.Helper()
	return b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", script)
}

func TestInitsPolicyRunsWhereTheHookIsReachedThroughALink(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ host, hook string }{
		"a linked hook":      {"ln -s ../../hk/pre-commit .git/hooks/pre-commit", "hk/pre-commit"},
		"a dangling link":    {"ln -s ../../hk/missing .git/hooks/pre-commit", "hk/missing"},
		"a linked directory": {"rm -r .git/hooks; ln -s ../hk .git/hooks", "hk/pre-commit"},
		"both":               {"rm -r .git/hooks; mkdir all; ln -s ../hk/pre-commit all; ln -s ../all .git/hooks", "hk/pre-commit"},
		"a linked .git":      {"mv .git store; ln -s store .git", "store/hooks/pre-commit"},
		"a .git file":        {"mv .git store; echo gitdir: store > .git; ln -s ../../hk/pre-commit store/hooks", "hk/pre-commit"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				gitWorkspace(b, "mkdir hk; : > hk/pre-commit; "+c.host)
				b.Sbxc("init").Exits(0)
				underInit(b, "echo ran > a; cat a").Prints("ran\n")
				underInit(b, "echo x > "+c.hook).Says("git's rules")
				underInit(b, "echo x > .git/hooks/pre-commit || true").Exits(0)
				b.Host("test ! -s " + c.hook)
			})
		})
	}
}

func TestAClaimIsFalseBehindALinkThatGitsRulesDoNotFollow(t *testing.T) {
	t.Parallel()
	for path, host := range map[string]string{
		"./out/.git/hooks/pre-commit": "ln -s ~/cache out",
		"./.git/hooks/lib/helper":     "mkdir .git/hooks/lib; ln -s ../../../a .git/hooks/lib/helper",
	} {
		b := lab.NewBox(t, false)
		gitWorkspace(b, host)
		b.Run(gitRules+"\ntest \"hooks\" { deny = [\"write "+path+"\"] }", "true").Exits(125).Says("grants it")
	}
}

func TestInitsPolicyLetsGitCheckOutATrackedDotenvFileAgain(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		gitWorkspace(b, `mkdir api web; echo A=1 > .env.development; echo B=2 > api/.env.test; commit; git worktree add -q old
			for name in .env.local .env.test web/.env.test; do echo secret > $name; done`)
		initialised(b)
		underInit(b, "git worktree add -q wt; git clone -q . c; cat wt/.env.development c/api/.env.test .env.local .env.test web/.env.test").Prints("A=1\nB=2\n")
	})
}

func TestInitKeepsAnUntrackedNamesakeOfATrackedFileBlank(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	gitWorkspace(b, "echo A=1 > .env.production; commit; mkdir api; echo secret > api/.env.production")
	b.Sbxc("init").Exits(0).Says(`git tracks ./.env.production but not "./api/.env.production"`)
	underInit(b, "cat .env.production api/.env.production").Prints("A=1\n")
}

func TestExplainAgreesWithARunOnWhatIsRefusedByName(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		gitWorkspace(b, "mkdir -p .git/remotes .git/branches")
		b.Sbxc("init").Exits(0)
		for _, name := range []string{"./sandbox.sbx", "./.git/remotes/up", "./.git/branches/up"} {
			b.Sbxc("explain", "sandbox.sbx", "write", name).Exits(1).Shows("deny (always)")
			underInit(b, "echo >> "+name).Fails().Says("make this change outside the sandbox")
		}
		b.Sbxc("explain", "sandbox.sbx", "write", "./.git/description").Exits(0)
		underInit(b, "echo >> .git/description").Exits(0)
	})
}
