package test

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// This file has the ways in which people set their checkouts up.

const withGitSettings = `extends = ["std/git"]` + "\n" + editing

func TestADirectoryKeepsItsSetgidBitAndNoFileGetsOne(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"native", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				var flags []string
				if runtime != "native" {
					flags = []string{"--runtime", runtime}
					lab.Program(t, runtime)
				}
				b.Host("chmod g+s .; git init -q --shared=group; mkdir d; echo a >d/a; cp /bin/true t")
				shell := func(script string) lab.Outcome { return b.Finish(b.Sandboxed(editing, flags, "sh", "-ec", script)) }
				shell("git add d/a; cp -a d e; chmod u+w d; cp -a d /tmp/e; test -g /tmp/e; mkdir f; chmod g-s f; chmod g+s f").Exits(0)
				shell("chmod g+s t || true; chmod u+s t || chmod u+s d || chmod g+s /usr/share").Fails().Says("only a directory")
				b.Host("test -g d -a -g e -a -g f -a ! -u d -a ! -g t -a ! -u t")
			})
		})
	}
}

func TestTheSetgidBitIsRefusedWhereChmodIs(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("mkdir d kept; chmod g+s .")
		b.Shell(editing+`syscalls { deny = ["chmod"] }`, "chmod g+s d").Fails()
		b.Shell(anyFiles+"paths {\nwrite = [\"./\"]\nprotect = [\"./kept\"]\n}", "chmod g+s kept").Fails()
		b.Shell(editing, "cp /bin/true /tmp/t; chmod g+s /tmp/t").Fails().Says("only a directory may get the setgid bit")
		b.Host("test ! -g d -a ! -g kept")
		b.Shell(editing, "chmod g+s d; test -g d").Exits(0)
	})
}

// One thread names a directory and a program in turn, in the buffer that another passes to chmod.
func TestSwappingThePathGivesNoProgramTheSetgidBit(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("chmod g+s .")
		b.Run(editing, "python3", "-c", `
import ctypes, os, threading
os.chdir("/tmp"); os.mkdir("d"); open("f", "w").close()
name, libc = ctypes.create_string_buffer(b"d"), ctypes.CDLL(None)
def swap():
    while True: name[0] = b"f"; os.sched_yield(); name[0] = b"d"; os.sched_yield()
threading.Thread(target=swap, daemon=True).start()
results, tries = set(), 0
while tries < 2000 or len(results) < 2: results.add(libc.chmod(name, 0o2755)); tries += 1
print(*(os.stat(n).st_mode >> 10 & 1 for n in "df"))`).Prints("1 0\n")
	})
}

func TestGitHasThePreferencesOfIncludedFilesAndNothingElseOfThem(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/.gitconfig", `[user]
			name = "A \"B\" \\ ;C"
			email = home@example.com
			[alias]
			who = var GIT_AUTHOR_IDENT
			[includeIf "gitdir:./project/"]
			path = settings/work
			[includeIf "gitdir:~/absent/"]
			path = ~/settings/other
			[include]
			path = ~/missing
			[pull]
			ff = only`)
		b.Write("~/settings/work", "[user]\r\nemail = work@example.com\r\n[pull]\r\nff = false\r\n[http]\r\nextraHeader = TOKEN\r\n[include]\r\npath = nested\r\n")
		b.Write("~/settings/nested", "[pull]\nrebase\n")
		b.Write("~/settings/other", "[user]\nemail = other@example.com\n")
		b.Host("git init -q; git init -q own; git -C own config user.email own@example.com")
		const script = "git who | cut -d'>' -f1; git config pull.ff; git config --bool pull.rebase; git -C own config user.email; cd /tmp; git config user.email"
		b.Shell(withGitSettings, script).Prints(b.Host(script)).Shows("work@example.com")
		b.Shell(withGitSettings, "git config -l; cat /run/sbxc/gitconfig/* ~/settings/work").Fails().Hides("TOKEN")

		withPaths := func(more string) string {
			return `extends = ["std/git"]` + "\n" + anyFiles + "paths {\nwrite = [\"./\"]\n" + more + "\n}"
		}
		b.Shell(withPaths(`read = ["~/settings"]`), "git config http.extraHeader").Prints("TOKEN\n")
		b.Shell(withPaths(`deny = ["~/settings/work"]`), "git config user.email").Prints("home@example.com\n")
		b.Shell(editing, "git config user.email").Fails().Hides("example.com")
		b.Sbxc("lint", b.Policy(withGitSettings)).Shows("files that your git settings include")
		b.Sbxc("lint", b.Policy(editing)).Hides("git settings")
	})
}

func TestAFailureInASubdirectoryOfACheckoutNamesTheTop(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("git init -q; mkdir sub")
		in := func(dir string, command ...string) lab.Outcome {
			return b.Finish(b.Sandboxed(editing, []string{"--workspace", dir}, command...))
		}
		in("sub", "git", "status").Fails().Says("pass --workspace " + b.Workspace + ",")
		in("sub", "true").Quiet()
		in(".", "git", "status").Exits(0)
		in(".", "false").Fails().Quiet()
	})
}

func TestAFailureInAnotherUsersCheckoutNamesTheOwner(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		if os.Geteuid() != 0 {
			lab.Skip(t, "this test needs root, to give files away")
		}
		b.Host("git init -q")
		b.Shell(editing, "touch a").Exits(0)
		lab.Check(t, os.Chown(b.Workspace, 4343, 4343))
		b.Shell(editing, "touch b").Fails().Says("belongs to user 4343").Says("run sbxc as that user")
		if b.UID == 0 {
			lab.Check(t, os.Chmod(b.Workspace, 0o700))
			b.Run(editing, "true").Exits(125).Says("belongs to user 4343")
		}
	})
}

func TestALinkInADeniedDirectoryHasItsTargetDenied(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		for _, name := range []string{"./aws/credentials", "./conf/key", "./conf/public"} {
			b.Write(name, "content\n")
		}
		b.Link("~/.aws/sso/credentials", "../../project/aws/credentials")
		b.Link("./secrets/key", "../conf/key")
		b.Link("./secrets/shell", "/bin/cat")
		const guarded = `extends = ["std/secrets"]` + "\n" + anyFiles + "paths {\nwrite = [\"./\"]\ndeny = [\"./secrets\"]\n}"
		b.Shell(guarded, "cat aws/credentials conf/key || echo >>aws/credentials || mv conf moved").Fails().Hides("content").Says("through the link ~/.aws/sso/credentials")
		b.Shell(guarded, "cat conf/public").Prints("content\n").Quiet()
		b.Shell(editing, "cat aws/credentials conf/key").Prints("content\ncontent\n")
		b.Link("./secrets/top", "..")
		b.Shell(guarded, "cat conf/public").Prints("content\n").Says("stays granted")
	})
}

func TestCopyingKeepsAGroupThatTheSandboxDoesNotKnow(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, true)
	b.Host("chgrp 4343 .; chmod g+s .; mkdir d; touch d/a")
	b.Shell(editing, "cp -a d e").Exits(0).Quiet()
	b.Host("test $(stat -c %g e/a) = 4343")
}
