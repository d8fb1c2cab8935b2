package test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	blankEnv = `blank = ["**/.env", "**/.env.*"]` + "\n" + `read = ["~/.gitconfig", "~/ignore"]`
	// gitUser sets up a user whose own ignore file covers *.log.
	gitUser = `printf '[user]\nname = Dev\nemail = dev@example.com\n[core]\nexcludesFile = ~/ignore\n' > ~/.gitconfig; echo '*.log' > ~/ignore` + "\n"
)

func TestABlankFileReadsAsEmptyAndCannotBeChanged(t *testing.T) {
	for _, runtime := range []string{"", "runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(gitUser + "mkdir -p a/.env; echo PRIVATE | tee .env a/.env/key real > /dev/null; ln -s real .env.link")
				before := tree(b)
				run := func(paths, script string) lab.Outcome {
					return b.Finish(b.Sandboxed(guardedBy(paths), []string{"--runtime", runtime}, "sh", "-c", script))
				}
				const read = "test -f .env && cat .env .env.link real && cd a/.env && ls"
				run(blankEnv+"\n"+`deny = ["./.env"]`, read).Exits(0).Prints("").Quiet()
				run("", read).Exits(0).Shows("PRIVATE\nkey")
				// gVisor does not pass on the failure of chmod.
				run(blankEnv, "chmod 777 .env; echo x >> .env || rm -f .env || mv .env b || ln .env b || echo > .env.new || echo > a/.env/new").Fails()
				if tree(b) != before {
					t.Errorf("the workspace changed from\n%s\nto\n%s", before, tree(b))
				}
			})
		})
	}
}

func TestGitIgnoresAnUntrackedBlankFile(t *testing.T) {
	for name, c := range map[string]struct{ host, inside string }{
		"in the repository":      {"git init -q", "true"},
		"in a new repository":    {"true", "git init -q"},
		"in a nested repository": {"mkdir in; mv .env* a* in; git -C in init -q", "cd in"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				b.Host(gitUser + "echo PRIVATE | tee .env '.env.[odd] *' a a.log > /dev/null; " + c.host)
				b.Shell(guardedBy(blankEnv), c.inside+" && git add -A && git commit -qm one && git status --short && git ls-files").Exits(0).Prints("a\n").Quiet()
			})
		})
	}
}

func TestGitCannotBeMadeToAddABlankFile(t *testing.T) {
	for name, c := range map[string]struct{ host, inside string }{
		"forced":      {"git init -q", "git add -f .env"},
		"with sha256": {"git init -q --object-format=sha256; git config index.version 4", "git add -f .env"},
		"not ignored": {"git init -q; echo '!.env' > .gitignore", "git add -A"},
		"stashed":     {"git init -q; git commit -q --allow-empty -m one", "git stash -q --all"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(gitUser + "echo PRIVATE > .env; " + c.host)
				b.Shell(guardedBy(blankEnv), c.inside).Fails().Says(`git would record the blank ".env" as empty`).Says("to allow")
				if recorded := b.Host("git ls-files; git stash list"); recorded != "" {
					t.Errorf("git recorded %q", recorded)
				}
				b.Shell(guardedBy(blankEnv+"\n"+`except = ["./.env"]`), c.inside).Exits(0)
			})
		})
	}
}

func TestABlankFileThatGitTracksIsDenied(t *testing.T) {
	const commit = "; git add -A; git commit -qm one"
	for name, c := range map[string]struct{ host, inside string }{
		"at launch":        {"git init -q" + commit, ""},
		"in a split index": {"git init -q" + commit + "; git update-index --split-index", ""},
		"after a reset":    {"git init -q" + commit + "; git rm -q --cached .env.example; git commit -qm two", "git reset -q HEAD~; "},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(gitUser + "echo KEY= > .env.example; " + c.host)
				b.Shell(guardedBy(blankEnv), c.inside+"git commit -qam emptied || cat .env.example").Fails().Says(`add except = ["./.env.example"]`)
				if content := b.Host("git show HEAD:.env.example :.env.example"); strings.Count(content, "KEY=") == 0 {
					t.Errorf("git recorded %q", content)
				}
				b.Shell(guardedBy(blankEnv+"\n"+`except = ["./.env.example"]`), "cat .env.example").Prints("KEY=\n").Quiet()
			})
		})
	}
}

func TestABlankFileThatTheHostCreatesIsBlankAndIgnored(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitUser + "git init -q; echo > a")
		const script = `echo up; read -r _; until test -f .env && ! test -s .env && git check-ignore -q .env; do sleep 0.01; done; git add -A; echo "added $(git ls-files)."`
		run := startLive(b, b.Sandboxed(guardedBy(blankEnv), nil, "sh", "-c", script))
		run.await("up")
		b.Write("./.env", "PRIVATE")
		run.send("\n")
		run.ends(0, "added a.")
	})
}

// Init copies the user's ignore file, and the repository's settings say which file that is.
func TestTheCopyOfTheIgnoreFileRevealsNothing(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitUser + "git init -q; echo PRIVATE | tee .env ~/outside > /dev/null")
		const show = `cat "$(git config core.excludesFile)"`
		b.Shell(guardedBy(blankEnv), show).Shows("*.log")
		for _, file := range []string{".env", "~/outside"} {
			b.Host("git config core.excludesFile " + file)
			b.Shell(guardedBy(blankEnv), show).Shows("/.env").Hides("PRIVATE")
		}
	})
}
