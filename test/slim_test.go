package test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// slimBox returns a function that runs sbxc-run, and compiles a policy with a denied file to ../bundle.
func slimBox(t *testing.T, b *lab.Box) func(args ...string) lab.Outcome {
	b.Write(".env", "secret\n")
	b.Write("notes", "old\n")
	b.Sbxc("compile", b.Policy(guardedBy(`deny = ["**/.env"]`)+"\nundo {}"), "-o", "../bundle").Exits(0)
	slim := lab.Build(t, "cmd/sbxc-run", "CGO_ENABLED=0")
	return func(args ...string) lab.Outcome { return b.Finish(b.Command(slim, args...)) }
}

func TestSbxcRunEnforcesABundleAndUndoesIt(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		slim := slimBox(t, b)
		slim("run", "../bundle", "--", "sh", "-c", "cat notes; echo new > notes; cat .env").Exits(1).Shows("old").Hides("secret")
		slim("changes").Exits(0).Shows("notes")
		slim("undo").Exits(0)
		if got := b.Read("notes"); got != "old\n" {
			t.Errorf("after the undo the file holds %q", got)
		}
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestSbxcRunSharesItsSessionsWithSbxc(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		slim := slimBox(t, b)
		slim("start", "../bundle", "--name", "dev").Exits(0)
		defer slim("stop", "dev")
		slim("exec", "dev", "--", "sh", "-c", "echo kept > /tmp/file; cat .env").Exits(1).Hides("secret")
		b.Sbxc("exec", "dev", "--", "cat", "/tmp/file").Prints("kept\n")
		slim("ps").Shows("dev")
	})
}

func TestSbxcRunChecksSignaturesAndRefusesWhatNeedsACompiler(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		slim := slimBox(t, b)
		// Without an account, ssh-keygen does not start, so the test's own user runs it.
		lab.Check(t, exec.Command(lab.Program(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", b.Path("../key")).Run())
		lab.Check(t, os.Chown(b.Path("../key"), b.UID, b.UID))
		b.Write("../signers", "release@example.com "+b.Read("../key.pub"))
		signed := []string{"run", "../bundle", "--signers", "../signers", "--", "echo", "ran"}
		slim(signed...).Exits(125).Hides("ran\n")
		b.Sbxc("sign", "../bundle", "--key", "../key").Exits(0)
		slim(signed...).Exits(0).Prints("ran\n")

		source := b.Policy(anyFiles)
		slim("run", source, "--", "echo", "ran").Exits(125).Hides("ran\n").Says("sbxc compile")
		slim("run", "../missing", "--", "echo", "ran").Exits(125).Says("no such file")
		slim("run", "--help").Shows("sbxc-run run agent.bundle").Hides(".sbx")
		slim("compile", source).Exits(2).Says("sbxc has")
		slim("run", "../bundle", "--boundary", source, "--", "echo", "ran").Exits(125).Hides("ran\n").Says("--boundary")
	})
}
