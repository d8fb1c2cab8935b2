// Package label has the rules for the labels of a policy and of a run. Labels are in every
// audit record of a run, so they are kept small.
package label

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxCount limits the labels of a policy, and those of a run.
const MaxCount = 32

const maxKey, maxValue = 64, 256

// Check returns what is wrong with a label, or nil.
func Check(key, value string) error {
	switch {
	case key == "" || len(key) > maxKey || strings.TrimLeft(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/") != "":
		return fmt.Errorf("a label's key has at most %d letters, digits, dots, slashes, hyphens and underscores", maxKey)
	case len(value) > maxValue || !utf8.ValidString(value):
		return fmt.Errorf("a label's value is at most %d bytes of UTF-8", maxValue)
	}
	return nil
}
