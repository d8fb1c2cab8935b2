package test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const keepsNotes = "policy \"p\" {\n" + spawning + `paths { state = ["~/notes"] }` + "\n}\n"

// note adds a word to the state of a run, and checks what that then holds.
func note(b *lab.Box, word, want string, args ...string) {
	b.T.Helper()
	args = append(append([]string{"run"}, args...), "--", "sh", "-c", "printf "+word+" >>~/notes/all; cat ~/notes/all")
	b.Sbxc(args...).Prints(want)
}

func TestStateIsPrivateToTheFileTheWorkspaceAndTheTenant(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		one, two := b.Write("~/one/sandbox.sbx", keepsNotes), b.Write("~/two/sandbox.sbx", keepsNotes)
		b.Mkdir("~/elsewhere")
		b.Link("~/alias", "one")
		note(b, "a", "a", one)
		note(b, "b", "b", two)
		note(b, "c", "c", one, "--tenant", "x")
		note(b, "d", "d", one, "--workspace", b.Path("~/elsewhere"))
		note(b, "e", "ae", "../alias/sandbox.sbx:p")
		note(b, "f", "cf", one, "--tenant", "x")
	})
}

func TestStateOutlastsAnEditAndARecompilation(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		one, two := b.Write("~/one/sandbox.sbx", keepsNotes), b.Write("~/two/sandbox.sbx", keepsNotes)
		note(b, "a", "a", one)
		b.Host("sed -i '1a description = \"edited\"' " + one)
		note(b, "b", "ab", one)
		for _, c := range []struct{ source, bundle, word, want string }{
			{one, "v1", "c", "abc"}, {one, "v1", "d", "abcd"}, {one, "v2", "e", "abcde"}, {two, "v3", "f", "f"}, {two, "v1", "g", "fg"},
		} {
			b.Sbxc("compile", c.source, "-o", b.Path("~/"+c.bundle)).Exits(0)
			note(b, c.word, c.want, b.Path("~/"+c.bundle))
		}

		// A bundle from elsewhere has state of its own, and keeps that when it is compiled again.
		b.Host("cp -r ~/v2 ~/shipped")
		note(b, "h", "h", b.Path("~/shipped"))
		b.Sbxc("compile", one, "-o", b.Path("~/shipped")).Exits(0)
		note(b, "i", "hi", b.Path("~/shipped"))
	})
}

func TestStateCanFollowAPolicyThatHasMoved(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	note(b, "a", "a", b.Write("~/old.sbx", keepsNotes))
	b.Host("mv ~/old.sbx ~/new.sbx")
	var listed struct {
		State []struct {
			ID    string
			Owner struct{ File string }
		}
	}
	lab.Check(t, json.Unmarshal([]byte(b.Sbxc("state", "list", "--json").Exits(0).Stdout), &listed))
	if len(listed.State) != 1 || listed.State[0].Owner.File != b.Path("~/old.sbx") {
		t.Fatalf("the list is %+v", listed)
	}
	id := listed.State[0].ID
	b.Sbxc("state", "assign", "../x", "../new.sbx").Exits(2).Says("sbxc state list")
	b.Sbxc("state", "assign", id, b.Policy(spawning)).Exits(2).Says("keeps no state")
	b.Sbxc("state", "assign", id[:8], "../new.sbx").Exits(0).Hides("is kept as")
	note(b, "b", "ab", "../new.sbx")
}

func TestLintFindsStateThatIsDenied(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	body := func(dir string) string {
		return spawning + `extends = ["std/secrets"]` + "\npaths { state = [\"" + dir + "\"] }"
	}
	b.Sbxc("lint", b.Policy(body("~/.aws"))).Shows(`paths.state "~/.aws" never applies`)
	b.Shell(body("~/.aws"), "touch ~/.aws/f").Fails()
	b.Sbxc("lint", b.Policy(body("~/.tool"))).Hides("never applies")
	b.Shell(body("~/.tool"), "touch ~/.tool/f").Exits(0)
}

func TestALinkThatARunLeftAtAMountPointIsNamed(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		file := b.Policy(anyFiles + "paths {\nstate = [\"~/tool\"]\nread = [\"~/tool/bin\"]\n}")
		b.Sbxc("run", file, "--", "sh", "-c", "ln -s /tmp ~/tool/bin").Exits(0)
		b.Mkdir("~/tool/bin")
		_, stored, _ := strings.Cut(b.Sbxc("run", file, "--", "true").Exits(125).Says("earlier run").Stderr, "; move ")
		b.Host("rm " + strings.Fields(stored)[0])
		b.Sbxc("run", file, "--", "true").Exits(0)
	})
}
