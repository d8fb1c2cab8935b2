package lint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// redactor replaces credentials with asterisks. The zero value replaces nothing.
type redactor struct{ replacer *strings.Replacer }

func newRedactor(values []inlineCredential) redactor {
	var parts []string
	for _, v := range values {
		// In the source, a value may be split over lines or contain escapes, so its pieces are
		// redacted too.
		parts = append(parts, v.value)
		for part := range strings.FieldsFuncSeq(v.value, func(c rune) bool { return strings.ContainsRune("\r\n\"\\", c) }) {
			if len(part) >= 6 {
				parts = append(parts, part)
			}
		}
	}
	if parts == nil {
		return redactor{}
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, "********")
	}
	return redactor{strings.NewReplacer(pairs...)}
}

func (r redactor) redact(text string) string {
	if r.replacer == nil {
		return text
	}
	return r.replacer.Replace(text)
}

func (r redactor) redactChanges(changes []policy.Change) {
	for i := range changes {
		changes[i].Text, changes[i].Witness = r.redact(changes[i].Text), r.redact(changes[i].Witness)
	}
}

// Concealer returns a function that does what [Result.Conceal] does, without checking the policy. It
// also conceals a credential in the policy's description or labels.
func Concealer(p *policy.Policy) func(text string) string {
	found := findInlineSecrets(p)
	for _, text := range append(slices.Collect(maps.Values(p.Labels)), p.Description) {
		if value := credentialIn(text); value != "" {
			found = append(found, inlineCredential{value: value})
		}
	}
	return newRedactor(found).redact
}
