package test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// These tests confirm the known limits in docs/security.md. If one fails because its limit no
// longer exists, remove that limit from the page.

func TestKnownLimitFIFOBeneathScratch(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const reading = anyFiles + `paths { read = ["./"] }`
		send := func() lab.Outcome {
			b.Host("mkfifo pipe")
			reader, err := os.OpenFile(b.Path("./pipe"), os.O_RDONLY|unix.O_NONBLOCK, 0)
			lab.Check(t, err)
			defer reader.Close()
			return b.Shell(reading, "echo hello > pipe")
		}
		if !strings.HasPrefix(b.Workspace, "/tmp/") {
			send().Fails().Says("Permission denied")
		}
		b.Workspace = b.Dir("/tmp")
		send().Exits(0)
	})
}

func TestKnownLimitHardLinksFromBeforeTheLaunch(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const guarded = anyFiles + "paths {\n write = [\"./\"]\n deny = [\"./.env\"]\n}"
		b.Write("./.env", "secret\n")
		b.Write("~/key", "key\n")
		b.Shell(guarded, "ln .env copy || ln ~/key copy").Fails()
		b.Host("ln .env env-link; ln ~/key key-link")
		b.Shell(guarded, "cat env-link key-link; echo changed > key-link").Prints("secret\nkey\n")
		if got := b.Read("~/key"); got != "key\n" {
			t.Errorf("through a brokered grant the key became %q", got)
		}
		// A grant without guards has no broker.
		b.Host("ln -f ~/key key-link")
		b.Shell(anyFiles+`paths { write = ["./"] }`, "echo changed > key-link").Exits(0)
		if got := b.Read("~/key"); got != "changed\n" {
			t.Errorf("the key contains %q", got)
		}
	})
}

func TestKnownLimitGitHoldsACommittedSecret(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		gitWorkspace(b, "echo A=1 > .env; commit")
		b.Sbxc("init").Exits(0).Says("can read what was committed from .git")
		underInit(b, "cat .env || git show HEAD:.env").Prints("A=1\n").Says("can still be read from .git")
		b.Shell(guardedBy(`deny = ["./.env", "./.git"]`), "git show HEAD:.env").Fails()
	})
}

func TestKnownLimitTheLoaderRunsAnUnlistedProgram(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const listed = anyFiles + "programs = [\"sh\"]\npaths {\n execute = [\"./run\"]\n read = [\"./read\"]\n}"
		loader := strings.TrimSpace(b.Host(`mkdir run read; cp /bin/echo run; cp /bin/echo read; ldd /bin/sh | grep -o '/[^ ]*/ld-[^ ]*'`))
		b.Shell(listed, "./run/echo ran").Fails()
		b.Shell(listed, loader+" ./run/echo ran").Prints("ran\n")
		b.Shell(listed, loader+" ./read/echo ran").Fails()
		b.Shell(listed, loader+" /bin/echo ran").Fails()
	})
}

func TestKnownLimitNamesOfDeniedFilesAreVisible(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const guarded = anyFiles + "paths {\n read = [\"./\"]\n deny = [\"./.env\", \"./keys\"]\n}"
		b.Write("./.env", "secret\n")
		b.Write("./keys/id", "key\n")
		b.Write("~/outside", "key\n")
		b.Shell(guarded, "ls -A; stat -c '%s %a %F' .env").Prints(".env\nkeys\n0 0 regular empty file\n")
		b.Shell(guarded, "ls keys || stat keys/id || stat ~/outside").Fails()
		b.Shell(guarded, "cat /proc/self/mountinfo").Shows(b.Path("./.env"))
	})
}
