package lang

import (
	"fmt"
	"os"
	"testing"
)

const ordinary = "../testdata/policies/coding-agent.sbx"

func BenchmarkLoadOrdinary(b *testing.B) {
	for b.Loop() {
		if _, err := Load(ordinary, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkLoadFirst is what one command pays: the file, and parsing its presets.
func BenchmarkLoadFirst(b *testing.B) {
	source, err := os.ReadFile(ordinary)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		for _, name := range []string{"std/secrets", "std/repo", "std/git", "std/node"} {
			if _, err := parsePreset(name); err != nil {
				b.Fatal(err)
			}
		}
		text(string(source)).last(b)
	}
}

func BenchmarkLoadEntries(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		source := inPolicy("paths { read = [\n" + lines(n/2, `"./data/%[1]d",`) + "] }\n" +
			lines(n/4, `egress "web%[1]d" { hosts = ["*.h%[1]d.example.com"] }`) +
			lines(n/4, "egress \"db%[1]d\" {\nhosts = [\"db.h%[1]d.example.com\"]\nprotocol = \"postgres\"\n}"))
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				source.last(b)
			}
		})
	}
}
