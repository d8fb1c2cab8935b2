// Package plain keeps text from a policy or a workload from acting on a terminal.
package plain

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes everything that does not print, so that the text stays on one line.
func Line(text string) string { return escape(text, "") }

// Lines is [Line] for text whose newlines and tabs are meant.
func Lines(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if (r != utf8.RuneError || size > 1) && unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			b.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}
