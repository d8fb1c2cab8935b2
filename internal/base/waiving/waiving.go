// Package waiving decides whether a waiver may apply, and writes the waivers that findings suggest.
package waiving

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

// The rules whose waivers accept one change. Such a waiver has no effect once it is merged.
const (
	AccessWidened = "access-widened"
	ConfigRelaxed = "config-relaxed"
)

// placeholder is the reason in a suggested waiver. A waiver that still has it does not apply.
const placeholder = "Say why this is needed."

// Terms are what a waiver must meet.
type Terms struct {
	Today time.Time
	// MaxDays is how far ahead a waiver must expire. Zero lets it last for ever.
	MaxDays int
	// Reason, if set, must match some part of a waiver's reason.
	Reason *regexp.Regexp
}

// Problem returns why a waiver does not apply, as a phrase that follows its name, or "" if it does.
func (t Terms) Problem(w *policy.Waiver) string {
	switch {
	case w.Expires != "" && w.Expires < t.Today.Format(time.DateOnly):
		return "expired on " + w.Expires
	case w.Reason == "" || w.Reason == placeholder:
		return "gives no reason"
	case t.Reason != nil && !t.Reason.MatchString(w.Reason):
		return fmt.Sprintf("needs a reason that matches %s, which the configuration requires", t.Reason)
	case t.MaxDays == 0 || w.Rule == AccessWidened || w.Rule == ConfigRelaxed:
		return ""
	}
	if last := t.Today.AddDate(0, 0, t.MaxDays).Format(time.DateOnly); w.Expires == "" || w.Expires > last {
		return fmt.Sprintf("must expire within %d days, which the configuration requires; set expires to %q or earlier", t.MaxDays, last)
	}
	return ""
}

// Block returns a waiver to paste. Its reason has to be filled in.
func Block(rule, match string) string { return BlockWith(rule, hclquote.Quote(match)) }

// BlockWith is like [Block], for a match that is written as an HCL expression.
func BlockWith(rule, expression string) string {
	return fmt.Sprintf("waive %q {\n  match  = %s\n  reason = %q\n}", rule, expression, placeholder)
}

// ParseDay parses a waiver's expires attribute.
func ParseDay(text string) (string, error) {
	day := strings.TrimSpace(text)
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return "", fmt.Errorf("%q is not a date; write it in quotes as \"YYYY-MM-DD\"", text)
	}
	return day, nil
}

// Digest returns a short name for a list of texts, which binds a waiver to exactly that list.
func Digest(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:10])
}
