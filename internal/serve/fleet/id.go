//go:build linux

package fleet

import (
	"crypto/rand"
	"strings"
)

const (
	idPrefix = "sbx"
	idDigits = 26
)

// newID makes every sandbox's id. An id is also part of a host name, PORT-ID.DOMAIN, so it has only lower-case letters and digits.
func newID() string { return idPrefix + strings.ToLower(rand.Text()[:idDigits]) }

// IsID reports whether a text has the form of a sandbox's id.
func IsID(text string) bool {
	digits, prefixed := strings.CutPrefix(text, idPrefix)
	return prefixed && len(digits) == idDigits && strings.Trim(digits, "abcdefghijklmnopqrstuvwxyz234567") == ""
}
