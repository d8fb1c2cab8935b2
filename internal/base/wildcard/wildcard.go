// Package wildcard matches text against patterns in which * matches any text.
// Unlike [path.Match], it treats slashes, brackets and backslashes as ordinary
// characters, so no pattern is malformed.
package wildcard

import "strings"

// Match reports whether text matches pattern. Each * matches any run of bytes,
// including an empty one.
func Match(pattern, text string) bool { return match(pattern, text, false) }

// MatchSSH is like [Match], but a ? also matches any one byte, as it does in the
// patterns of ssh_config(5).
func MatchSSH(pattern, text string) bool { return match(pattern, text, true) }

// match never backtracks: the text between two stars has a fixed length, so its
// leftmost occurrence leaves the most for the rest of the pattern.
func match(pattern, text string, question bool) bool {
	part, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return equal(part, text, question)
	}
	if len(text) < len(part) || !equal(part, text[:len(part)], question) {
		return false
	}
	text = text[len(part):]
	for {
		if part, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return len(text) >= len(part) && equal(part, text[len(text)-len(part):], question)
		}
		at := index(part, text, question)
		if at < 0 {
			return false
		}
		text = text[at+len(part):]
	}
}

// equal reports whether a part of a pattern, which has no star, matches all of text.
func equal(part, text string, question bool) bool {
	if !question || len(part) != len(text) {
		return part == text
	}
	for i := range len(part) {
		if part[i] != '?' && part[i] != text[i] {
			return false
		}
	}
	return true
}

// index returns the offset of the first match of part in text, or -1.
func index(part, text string, question bool) int {
	if !question {
		return strings.Index(text, part)
	}
	for at := 0; at+len(part) <= len(text); at++ {
		if equal(part, text[at:at+len(part)], true) {
			return at
		}
	}
	return -1
}
