package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// checkout is a policy for work in a git checkout.
const checkout = `extends = ["std/secrets", "std/repo", "std/git"]` + "\n" + editing

func TestDenyInsideAGrant(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		for _, name := range []string{"./private/a", "./apps/web/keys/b", "./apps/web/code/c"} {
			b.Write(name, filepath.Base(name))
		}
		const write, deny = `write = ["./", "./private/a"]`, `deny = ["./private", "./apps/*/keys"]`
		for _, paths := range []string{write + "\n" + deny, deny + "\n" + write} {
			body := anyFiles + "paths {\n" + paths + "\n}"
			for _, script := range []string{"cat private/a", "ls private", "echo > private/new", "cat apps/web/keys/b", "mv apps/web/keys apps/web/open", "chmod 755 private"} {
				b.Shell(body, script).Fails()
			}
			b.Run(body, "cat", "apps/web/code/c").Prints("c")
		}
		b.Run(editing, "cat", "private/a", "apps/web/keys/b").Prints("ab")
	})
}

func TestLinksNeverWidenAGrant(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./config/real", "PRIVATE")
		b.Link("./.env", "config/real")
		b.Write("~/.ssh/key", "PRIVATE")
		b.Link("./keys", b.Path("~/.ssh"))
		for _, name := range []string{".env", "config/real", "keys/key"} {
			b.Run(checkout, "cat", name).Fails().Hides("PRIVATE")
		}
		b.Run(editing, "cat", ".env").Prints("PRIVATE")
		b.Run(anyFiles+`paths { read = ["./keys"] }`, "true").Exits(125).Says("leads out of the workspace")
		b.Link("~/data/shared", b.Path("~/.ssh"))
		b.Run(anyFiles+"paths {\nwrite = [\"~/data\"]\nread = [\"~/data/shared\"]\n}", "true").Exits(125).Says("which this policy can rewrite")
		b.Run(anyFiles+`paths { read = ["~/data/shared"] }`, "cat", b.Path("~/data/shared/key")).Prints("PRIVATE")
	})
}

func TestProtectCannotBeGotRound(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q")
		before := b.Read("./.git/config")
		scripts := []string{"echo >> .git/config", "echo > .git/hooks/pre-commit", "ln .git/config alias && echo >> alias", "git config -f new core.pager evil && mv new .git/config", "mv .git .git2"}
		for _, script := range scripts {
			b.Shell(checkout, script).Fails()
		}
		if b.Read("./.git/config") != before || b.Exists("./.git/hooks/pre-commit") {
			t.Fatal("a protected path changed")
		}
		b.Shell(editing, strings.Join(scripts, " && ")).Exits(0)
	})
}

func TestProtectedPathsThatDoNotExist(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q")
		b.Shell(checkout, "git status --short --ignored; ls -A").Prints(".git\n")
		b.Shell(checkout, "echo evil > .envrc").Fails().Says(`denied: write ./.envrc (paths.protect "./.envrc" forbids it)`)
		if status := b.Host("git status --short"); status != "" {
			t.Errorf("git status: %q", status)
		}
	})
}

func TestGitWorktree(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q ~/main; cd ~/main; git commit -q --allow-empty -m first; git worktree add -q ~/project")
		b.Run(checkout, "git", "status").Fails().Says(`add "~/main/.git" to paths.read`)
		granted := strings.Replace(checkout, `["./"]`, `["./", "~/main/.git"]`, 1)
		b.Run(granted, "git", "commit", "-q", "--allow-empty", "-m", "second").Exits(0)
		b.Shell(granted, "echo 'gitdir: evil' > .git || rm .git").Fails()
	})
}

func TestTheAdviceForAWorktreeLetsGitCommitSafely(t *testing.T) {
	for name, c := range map[string]struct{ host, common, root string }{
		"a checkout":        {"cd ~/main", "~/main/.git", "~/main"},
		"a bare repository": {"git clone -q --bare ~/main ~/bare.git; cd ~/bare.git", "~/bare.git", "~/bare.git"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				b.Host(gitIdentity + "git init -q ~/main; git -C ~/main commit -q --allow-empty -m first; " + c.host + "; git worktree add -q ~/project")
				b.Run(checkout, "git", "status").Fails().Says(`add "` + c.common + `" to paths.read`).Says(`"` + c.root + `" to paths.git`)
				advised := anyFiles + `extends = ["std/git", "std/repo"]` + "\npaths {\n" + `write = ["./", "` + c.common + `"]` + "\n" + `git = ["` + c.root + `"]` + "\n}"
				b.Run(advised, "git", "commit", "-q", "--allow-empty", "-m", "second").Exits(0)
				b.Shell(advised, "echo > "+c.common+"/hooks/pre-commit || git config core.fsmonitor ./monitor").Fails().Says("git's rules").Hides("to allow")
			})
		})
	}
}

func TestRenameCrossesNoMount(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q; mkdir a b; touch a/file b/.env")
		b.Run(checkout, "python3", "-c", `
import os
for old, new in ("a/file", "b/file"), ("b/file", ".git/file"), (".git/file", "file"), ("a", "b/a"):
    os.rename(old, new)
`).Exits(0).Quiet()
	})
}

func TestFilesThatTheHostReplacesAreGuardedAgain(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q; echo old > .env")
		// The watcher is a moment late, so the workload waits for it, for a bounded time.
		cmd := b.Sandboxed(checkout, nil, "sh", "-c", `
touch started; until [ -e saved ]; do sleep 0.01; done
for i in $(seq 2000); do
  cat .env >/dev/null 2>&1 || cat sub/.env >/dev/null 2>&1 || [ -w .git/config ] || exit 0; sleep 0.01
done; exit 1`)
		ended := make(chan lab.Outcome)
		go func() { ended <- b.Finish(cmd) }()
		lab.Await(t, "the workload runs", func() bool { return b.Exists("./started") })
		b.Host("echo new > .env.tmp; mv .env.tmp .env; git config user.name Other; mkdir sub; echo new > sub/.env; touch saved")
		(<-ended).Exits(0).Quiet()
		if b.Host("cat .env; git config user.name") != "new\nOther\n" {
			t.Error("the host's changes were lost")
		}
	})
}

func TestAMissingGrantLeavesTheRestInForce(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("./docs/a", "a")
		b.Write("./docs/key", "PRIVATE")
		body := anyFiles + "paths {\nread = [\"./gone\", \"./docs\"]\nwrite = [\"./out/deep/\"]\nexecute = [\"./out\"]\ndeny = [\"./docs/key\"]\n}"
		b.Shell(body, "cat docs/a > out/deep/a; cp /bin/true out/deep && out/deep/true && ! cat docs/key").Exits(0).Hides("PRIVATE").Says(`paths.read "./gone"`).Says("is skipped: it does not exist")
		if b.Read("./out/deep/a") != "a" {
			t.Error("the missing write directory was not made")
		}
	})
}

func TestDenyingATrackedFileIsPointedOut(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q; echo x > .env")
		b.Run(checkout, "true").Exits(0).Quiet()
		b.Host("git add .env")
		b.Run(checkout, "true").Exits(0).Says("git tracks the denied ./.env")
	})
}

func TestADeniedFileWithAnotherNameIsPointedOut(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("echo x > .env")
		b.Run(checkout, "ln", ".env", "alias").Fails().Hides("hard link, which")
		b.Host("ln .env alias")
		b.Run(checkout, "true").Exits(0).Says("the denied ./.env has another name")
	})
}

// A launch that entered the directory would watch each of its subdirectories.
func TestADeniedDirectoryIsNeverEntered(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Host("mkdir -p vendor; cd vendor; seq 200 | xargs mkdir; seq 200 | sed 's|$|/.env|' | xargs touch")
	mounts := func(deny string) int {
		return len(b.Run(anyFiles+"paths {\nwrite = [\"./\"]\ndeny = ["+deny+"]\n}", "grep", "/vendor", "/proc/self/mountinfo").Exits(0).Stdout)
	}
	if whole, each := mounts(`"./vendor", "**/.env"`), mounts(`"**/.env"`); whole*100 > each {
		t.Errorf("the mount table has %d bytes on the denied directory, and %d without the denial", whole, each)
	}
}

func TestDecisionsAreTheSameWhereverTheWorkspaceIs(t *testing.T) {
	const body = `extends = ["std/secrets"]
capabilities = ["file_read", "file_write", "spawn_process"]
paths {
  read  = ["./"]
  write = ["./out/"]
}`
	const script = `
try() { if (eval "$1") >/dev/null 2>&1; then printf y; else printf n; fi; }
try 'cat a'; try 'echo > a'; try 'echo > out/b'; try 'rm out/b'; try 'cat .env'; try ./tool; try 'cat ../sibling'; try 'rm "$(mktemp)"'`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		for _, workspace := range []string{b.Workspace, b.Dir("/tmp") + "/w", b.Dir("/var/tmp") + "/w", b.Path("~/.cache/w"), b.Path("~/Mes projets/café*")} {
			for name, content := range map[string]string{"a": "a", ".env": "x", "tool": "#!/bin/sh\n", "../sibling": "x"} {
				b.Write(filepath.Clean(fmt.Sprintf("%s/%s", workspace, name)), content)
			}
			b.Finish(b.Sandboxed(body, []string{"--workspace", workspace}, "sh", "-c", script)).Prints("ynynnnny")
		}
	})
}

func TestAWorkspaceInADeniedDirectoryIsRefused(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Mkdir("./outer/inner")
		inner := []string{"--workspace", b.Path("./outer/inner")}
		paths := func(denied string) string {
			return anyFiles + fmt.Sprintf("paths {\n read = [%q]\n deny = [%q]\n}", b.Workspace, b.Path(denied))
		}
		b.Finish(b.Sandboxed(paths("./outer"), inner, "true")).Exits(125).Says("hides a directory above the workspace")
		b.Finish(b.Sandboxed(paths("./other"), inner, "true")).Exits(0)
	})
}
