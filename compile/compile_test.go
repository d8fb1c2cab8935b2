package compile_test

import (
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

func BenchmarkForLaunch(b *testing.B) {
	for b.Loop() {
		if _, err := compile.ForLaunch(&policy.Policy{Name: "x"}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	dir := b.TempDir()
	compiled, err := compile.Compile(&policy.Policy{Name: "x"})
	if err != nil {
		b.Fatal(err)
	}
	if err := compiled.Write(dir); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := bundle.Read(dir); err != nil {
			b.Fatal(err)
		}
	}
}
