// Package hclquote writes HCL string literals. It does not link HCL, because sbxc-run suggests edits too.
package hclquote

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{")

// Quote returns a string literal that HCL reads back as text. The literal is one line of
// printable characters, so it is also safe to show on a terminal.
func Quote(text string) string {
	var literal strings.Builder
	for _, c := range escapes.Replace(norm.NFC.String(text)) {
		if unicode.IsPrint(c) {
			literal.WriteRune(c)
		} else if c <= 0xffff {
			fmt.Fprintf(&literal, `\u%04x`, c)
		} else {
			fmt.Fprintf(&literal, `\U%08x`, c)
		}
	}
	return `"` + literal.String() + `"`
}
