package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestAProgramWithoutCgoRunsABundle(t *testing.T) {
	embedder := lab.Build(t, "test/testdata/embedder", "CGO_ENABLED=0")
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./a.txt", "a")
		b.Write("~/key", "PRIVATE")
		b.Sbxc("compile", b.Policy(editing), "-o", b.Path("~/bundle")).Exits(0)
		b.Finish(b.Command(embedder, b.Path("~/bundle"), "cat", "a.txt")).Prints("a")
		b.Finish(b.Command(embedder, b.Path("~/bundle"), "cat", "../key")).Fails().Hides("PRIVATE")
		b.Env = append(b.Env, "FORGET_INIT=1")
		b.Finish(b.Command(embedder, b.Path("~/bundle"), "true")).Exits(125).Says("runner.Init was not called")
	})
}

func TestDemo(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("../scripts/demo")
	lab.Check(t, err)
	b := lab.NewBox(t, os.Geteuid() == 0)
	b.Finish(b.Command(script, lab.Sbxc(t))).Exits(0).Shows("apples\npears").Says(".env: Permission denied").Hides("made-up")
}

func TestABundleWithOneChangedByteIsRefused(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Sbxc("compile", b.Policy(""), "-o", "bundle").Exits(0)
	files, err := os.ReadDir(b.Path("bundle"))
	lab.Check(t, err)
	for _, file := range files {
		name := "bundle/" + file.Name()
		whole := b.Read(name)
		changed := []byte(whole)
		changed[len(changed)/2] ^= 1
		b.Write(name, string(changed))
		b.Sbxc("run", "bundle", "--", "echo", "ran").Exits(125).Hides("ran\n")
		b.Write(name, whole)
		b.Sbxc("run", "bundle", "--", "echo", "ran").Prints("ran\n")
	}
}

func TestABundleWithAnOlderPresetMustBeRecompiled(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const body = `extends = ["std/secrets"]` + "\n" + editing
		source, boundary := b.Policy(body), b.Policy(body)
		run := func() lab.Outcome { return b.Sbxc("run", "bundle", "--boundary", boundary, "--", "echo", "ran") }

		// This is the bundle of an sbxc whose std/secrets did not deny .env.local yet.
		b.Sbxc("compile", source, "-o", "bundle").Exits(0)
		b.Host(`cd bundle; sed -i '/"\*\*\/\.env\.local"/d' manifest.json; sha256sum $(cut -c67- SHA256SUMS) >../sums; mv ../sums SHA256SUMS`)
		b.Sbxc("inspect", "bundle").Exits(0).Quiet()
		run().Exits(125).Says(".env.local").Says("another version of std/secrets than the boundary; recompile it").Hides("ran\n")

		b.Sbxc("compile", source, "-o", "bundle").Exits(0)
		run().Prints("ran\n")
	})
}
