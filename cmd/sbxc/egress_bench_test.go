//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// oneHostShapes return the body of egress rule i, for rules that all name one host.
var oneHostShapes = []struct {
	name string
	rule func(i int) string
}{
	{"paths", func(i int) string { return fmt.Sprintf(`paths = ["/v1/r%d"]`, i) }},
	{"globs", func(i int) string { return fmt.Sprintf(`paths = ["/v1/r%d/**", "/v2/*/r%[1]d-*"]`, i) }},
	{"methods", func(i int) string { return fmt.Sprintf(`methods = ["M%s"]`, inLetters(i)) }},
	{"ports", func(i int) string { return fmt.Sprintf(`ports = [%d]`, 1000+i) }},
	{"mixed", func(i int) string {
		return fmt.Sprintf("ports = [443, %d]\nmethods = [%q]\npaths = [\"/r%d/*\"]", 1000+i, []string{"GET", "POST", "PUT"}[i%3], i)
	}},
}

func inLetters(i int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'A' }, fmt.Sprint(i))
}

// oneHostVariants give the host, and the secrets of n rules.
var oneHostVariants = []struct {
	name, host string
	secrets    func(n int) string
}{
	{"name", "api.example.com", func(int) string { return "" }},
	{"wildcard-one-secret", "*.example.com", func(n int) string { return "secret \"S\" {\nenv = \"S\"\negress = " + list(n, "e%d") + "\n}\n" }},
	{"name-own-secrets", "api.example.com", func(n int) string {
		return repeat(n, "secret \"S%d\" {\nenv = \"S%[1]d\"\negress = [\"e%[1]d\"]\n}\n")
	}},
}

// BenchmarkLintOneHost checks that the cost is linear in the number of egress rules on one host.
// p1.sbx lacks a tenth of the rules of p0.sbx.
func BenchmarkLintOneHost(b *testing.B) {
	// The small input hardly needs the garbage collector, which adds a quarter to each rule of the large one.
	most := limits{2 * time.Second, 300e6, 15}
	commands := map[string][]string{
		"lint":     {"lint", "p0.sbx", "--fail-on", "none"},
		"boundary": {"lint", "p0.sbx", "--boundary", "p1.sbx"},
		"diff":     {"diff", "p1.sbx", "p0.sbx"},
		"compile":  {"compile", "p0.sbx", "-o", "bundle"},
	}
	for _, shape := range oneHostShapes {
		for _, variant := range oneHostVariants {
			file := func(n int) string {
				var rules strings.Builder
				for i := range n {
					fmt.Fprintf(&rules, "egress \"e%d\" {\nhosts = [%q]\n%s\n}\n", i, variant.host, shape.rule(i))
				}
				return policyOf(rules.String() + variant.secrets(n))
			}
			for _, name := range []string{"lint", "boundary", "diff", "compile"} {
				b.Run(shape.name+"/"+variant.name+"/"+name, func(b *testing.B) {
					scale(b, commands[name], 4000, most, func(n int) []string { return []string{file(n), file(n * 9 / 10)} })
				})
			}
		}
	}
}
