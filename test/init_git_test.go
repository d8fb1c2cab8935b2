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
