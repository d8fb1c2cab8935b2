package hclquote

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

func FuzzQuoteRoundTrips(f *testing.F) {
	for _, text := range []string{
		"", "./docs", `a"b\c`, "a\nb\r\t\x1b", "${a}", "$${a}", "$$${a}", "%{if}", "%%{a}", "$%{a}", "100% $5", "$$", "caf\u00e9\u202e\U000e0001",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip("HCL source is UTF-8")
		}
		literal := Quote(text)
		if strings.ContainsFunc(literal, func(c rune) bool { return !unicode.IsPrint(c) }) {
			t.Errorf("Quote(%q) = %q, which has a character that does not print", text, literal)
		}
		expr, diags := hclsyntax.ParseExpression([]byte(literal), "", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatalf("Quote(%q) = %s: %v", text, literal, diags)
		}
		// HCL normalises every string to NFC, as cty.StringVal does.
		if got, diags := expr.Value(nil); diags.HasErrors() || !got.RawEquals(cty.StringVal(text)) {
			t.Errorf("Quote(%q) = %s, which reads back as %#v (%v)", text, literal, got, diags)
		}
	})
}
