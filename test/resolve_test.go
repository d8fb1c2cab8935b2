package test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func TestALinkInTheWorkspaceAddsNoRights(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("./private/key", "PRIVATE")
		b.Write("./public/a", "public")
		b.Write("./.git/config", "clean")
		b.Write("./public/tool", "#!/bin/sh\necho ran")
		b.Host("chmod +x public/tool")
		b.Link("./everything", ".")
		b.Link("./out", ".git")
		b.Link("./docs", "public")
		b.Link("./dangling", "missing")
		b.Link("~/shortcut", b.Path("./everything"))

		// The link may be anywhere on the path, however the path is spelt.
		for _, path := range []string{"./everything", "./everything/private", b.Path("./everything"), "~/shortcut"} {
			b.Run(anyFiles+`paths { read = ["`+path+`"] }`, "cat", "private/key").Exits(125).Hides("PRIVATE").Says("the workspace's link ./everything")
		}
		b.Shell(anyFiles+`paths { write = ["./out/"] }`, "echo planted >> .git/config").Exits(125).Says("to ./.git")
		b.Run(anyFiles+`paths { write = ["./dangling/"] }`, "true").Exits(125)
		if b.Read("./.git/config") != "clean" || b.Exists("./missing") {
			t.Error("a refused run changed the workspace")
		}

		// The link works once its target is granted by name, but only with the same rights.
		b.Run(anyFiles+`paths { read = ["./docs", "./public"] }`, "cat", "docs/a").Prints("public")
		b.Run(anyFiles+"paths {\nread = [\"./public\"]\nwrite = [\"./docs\"]\n}", "true").Exits(125).Says("./docs")
		b.Run(anyFiles+"paths {\nread = [\"./public\"]\nexecute = [\"./docs\"]\n}", "docs/tool").Exits(125).Hides("ran\n")
		b.Run(anyFiles+`paths { execute = ["./docs", "./public"] }`, "docs/tool").Prints("ran\n")
		b.Link("./later", "build/later")
		b.Shell(anyFiles+`paths { write = ["./", "./later/"] }`, "echo > later/file").Exits(0)
		// Scratch would otherwise create its mount point wherever the link leads.
		b.Link("./tmp", ".git/commondir")
		if b.Run(anyFiles+"paths {\nread = [\"./\"]\nscratch = [\"./tmp\"]\n}", "true").Exits(125); b.Exists("./.git/commondir") {
			t.Error("a link chose where a directory was created")
		}
		// One link cannot vouch for another.
		b.Link("./again", "public")
		b.Run(anyFiles+`paths { read = ["./docs", "./again"] }`, "true").Exits(125)
	})
}

func TestALinkToTheSystemBaseDoesNotShowUnlistedPrograms(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Link("./bin", "/usr/bin")
		b.Run(anyFiles+"programs = [\"ls\"]\npaths { read = [\"./bin\"] }", "ls", "bin/").Prints("ls\n")
	})
}

func TestALinkInTheWorkspaceListsNoProgram(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Link("./tool", "/usr/bin/echo")
		b.Link("./tools", "/usr/bin")
		const executable = anyFiles + "paths { execute = [\"./\"] }\n"
		for _, listed := range []string{"./tool", "./tools/echo"} {
			b.Run(executable+`programs = ["`+listed+`"]`, "/usr/bin/echo", "hello").Exits(126).Hides("hello").Says("list that by its own name")
		}
		b.Run(executable+`programs = ["./tool", "echo"]`, "./tool", "hello").Prints("hello\n")
		b.Host("mkdir -p package bin && cp /usr/bin/echo package/cli && ln -s ../package/cli bin/say")
		b.Run(executable+`programs = ["./bin/say"]`, "bin/say", "hello").Prints("hello\n")
	})
}

func TestLearnWorksWithLinksThatARunRefuses(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Mkdir("~/elsewhere")
		b.Link("~/.cache", "elsewhere")
		b.Sbxc("learn", "--", "true").Exits(0)
		b.Sbxc("learn", b.Policy(`isolation = "microvm"`), "--", "true").Exits(0)
	})
}

func TestABoundaryJudgesTheTargetsOfLinks(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/allowed/f", "fine")
		b.Write("~/other/f", "PRIVATE")
		b.Link("~/allowed/link", "../other")
		run := func(boundary, paths string, file string) lab.Outcome {
			flags := []string{"--boundary", b.Policy(anyFiles + "paths {\n" + boundary + "\n}")}
			return b.Finish(b.Sandboxed(anyFiles+"paths {\n"+paths+"\n}", flags, "cat", b.Path(file)))
		}
		run(`read = ["~/allowed/"]`, `read = ["~/allowed/"]`, "~/allowed/f").Prints("fine")
		run(`read = ["~/allowed/"]`, `read = ["~/allowed/link/"]`, "~/other/f").Exits(125).Hides("PRIVATE").Says("does not allow")
		run(`read = ["~/allowed/", "~/other/"]`, `read = ["~/allowed/link/"]`, "~/other/f").Prints("PRIVATE")
		run(`read = ["~/allowed/link/"]`, `read = ["~/allowed/link/"]`, "~/other/f").Prints("PRIVATE")

		b.Write("./src/f", "source")
		b.Link("./alias", "src")
		run(`read = ["./alias", "./src"]`, `read = ["./alias", "./src"]`, "./alias/f").Prints("source")
		run(`read = ["./alias"]`, `read = ["./alias", "./src"]`, "./alias/f").Exits(125)

		// The boundary's own links count: its denial covers the link's target.
		b.Link("~/secret", "other")
		run("read = [\"~/other/\"]\ndeny = [\"~/secret\"]", `read = ["~/other/"]`, "~/other/f").Exits(125).Hides("PRIVATE")
		// A link that a sandbox within the boundary could have planted does not widen it.
		run("write = [\"~/allowed/\"]\nread = [\"~/allowed/link/\"]", `read = ["~/allowed/link/"]`, "~/other/f").Exits(125).Hides("PRIVATE")
	})
}

func TestMCPChecksTheBoundaryAndExplainsOnTheLinksOfTheMoment(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/allowed/data/f", "fine")
		b.Write("~/other/f", "PRIVATE")
		file, boundary := b.Policy(anyFiles+`paths { read = ["~/allowed/data/"] }`), b.Policy(anyFiles+`paths { read = ["~/allowed/"] }`)
		a := connectAgent(t, b.Command(lab.Sbxc(t), "mcp", file, "--boundary", boundary))
		command, err := json.Marshal(map[string][]string{"command": {"cat", b.Path("~/allowed/data/f")}})
		lab.Check(t, err)
		a.expect("run", string(command), false, `"stdout":"fine"`)
		a.expect("explain", `{"access": "read ~/other/f"}`, false, `"effect":"deny"`)

		b.Link("~/allowed/data/leak", "../../other/f")
		a.expect("explain", `{"access": "read ~/allowed/data/leak"}`, false, `"effect":"deny"`, "leads through a link to ~/other/f")

		b.Host("rm -r ~/allowed/data && ln -s ../other ~/allowed/data")
		a.expect("run", string(command), true, "does not allow", `"stdout":""`)
		a.expect("explain", `{"access": "read ~/other/f"}`, false, `"effect":"allow"`)
	})
}

func TestResolveCreatesNothingAndAgreesWithTheRun(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, os.Geteuid() == 0)
	b.Write("~/dotfiles/tool/config", "linked")
	b.Link("~/.tool", "dotfiles/tool")
	file := b.Policy(anyFiles + "paths {\nread = [\"~/.tool\", \"./absent\"]\nwrite = [\"./build/out/\"]\nscratch = [\"./build/out/tmp\"]\nstate = [\"~/.history\"]\n}")
	source, err := lang.Load(file, lang.Options{})
	lab.Check(t, err)
	compiled, err := compile.ForLaunch(source.Policies[0])
	lab.Check(t, err)

	const listing = "find ~ . | sort"
	before := b.Host(listing)
	resolution, err := runner.Resolve(compiled, runner.Options{Workspace: b.Path("./"), Env: []string{"HOME=" + b.Path("~/")}})
	lab.Check(t, err)
	if after := b.Host(listing); after != before {
		t.Errorf("Resolve changed the files from\n%s\nto\n%s", before, after)
	}
	for access, want := range map[string]policy.Effect{
		"read ~/dotfiles/tool/config": policy.Allow, "read ~/dotfiles/other": policy.Deny, "write ./build/out/a": policy.Allow, "read ./absent": policy.Deny,
	} {
		parsed, err := policy.ParseAccess(access)
		if lab.Check(t, err); resolution.Decider.Decide(parsed).Effect != want {
			t.Errorf("%s: want %s", access, want)
		}
	}
	if !slices.ContainsFunc(resolution.Mounts, func(m runner.Mount) bool { return m.Source == b.Path("./build/out") }) || len(resolution.Warnings) != 1 {
		t.Errorf("mounts %v, warnings %q", resolution.Mounts, resolution.Warnings)
	}
	b.Sbxc("run", file, "--", "sh", "-c", "read -r x < ~/dotfiles/tool/config; echo $x > build/out/a").Exits(0)
	if got := b.Read("./build/out/a"); got != "linked\n" {
		t.Errorf("the run wrote %q", got)
	}

	b.Host("rm -r build && touch build")
	if _, err = runner.Resolve(compiled, runner.Options{Workspace: b.Path("./"), Env: []string{"HOME=" + b.Path("~/")}}); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("with a file in the way of a write directory: %v", err)
	}
}
