//go:build linux

package fleet

import (
	"crypto/rand"
	"strconv"
	"strings"
)

// An id is the prefix, the random digits and, on a replica, that replica's ordinal in decimal.
const (
	idPrefix = "sbx"
	idDigits = 26
	idLength = len(idPrefix) + idDigits
)

// newID makes the id of a sandbox, without an ordinal. An id is also part of a host name, PORT-ID.DOMAIN, so it has only
// lower-case letters and digits.
func newID() string { return idPrefix + strings.ToLower(rand.Text()[:idDigits]) }

// IsID reports whether a text has the form of a sandbox's id.
func IsID(text string) bool {
	_, hasOrdinal := ReplicaOf(text)
	return hasOrdinal || isPlainID(text)
}

func isPlainID(text string) bool {
	digits, prefixed := strings.CutPrefix(text, idPrefix)
	return prefixed && len(digits) == idDigits && strings.Trim(digits, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// ReplicaOf returns the ordinal of the replica that made an id, if a replica did.
func ReplicaOf(id string) (ordinal int, ok bool) {
	if len(id) <= idLength || !isPlainID(id[:idLength]) {
		return 0, false
	}
	parsed, err := strconv.ParseUint(id[idLength:], 10, 16)
	return int(parsed), err == nil
}
