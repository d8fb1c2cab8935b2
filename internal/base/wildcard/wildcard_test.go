package wildcard_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// allStrings returns every string of up to n characters of the alphabet.
func allStrings(alphabet string, n int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < n; i++ {
		for _, c := range alphabet {
			all = append(all, all[i]+string(c))
		}
	}
	return all
}

func TestAgreesWithRegexp(t *testing.T) {
	texts := allStrings("a/?", 5)
	for _, pattern := range allStrings("a/?*", 5) {
		expr := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
		stars, ssh := regexp.MustCompile(expr), regexp.MustCompile(strings.ReplaceAll(expr, `\?`, "."))
		for _, text := range texts {
			if got := wildcard.Match(pattern, text); got != stars.MatchString(text) {
				t.Fatalf("Match(%q, %q) = %t", pattern, text, got)
			}
			if got := wildcard.MatchSSH(pattern, text); got != ssh.MatchString(text) {
				t.Fatalf("MatchSSH(%q, %q) = %t", pattern, text, got)
			}
		}
	}
}
