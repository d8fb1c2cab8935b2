package lint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// concealer masks credentials. The zero value masks nothing.
type concealer struct{ replacer *strings.Replacer }

func newConcealer(values []inlineValue) concealer {
	var parts []string
	for _, v := range values {
		// In the source a value may be split over lines, or hold escapes.
		parts = append(parts, v.value)
		for part := range strings.FieldsFuncSeq(v.value, func(c rune) bool { return strings.ContainsRune("\r\n\"\\", c) }) {
			if len(part) >= 6 {
				parts = append(parts, part)
			}
		}
	}
	if parts == nil {
		return concealer{}
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, "********")
	}
	return concealer{strings.NewReplacer(pairs...)}
}

func (c concealer) conceal(text string) string {
	if c.replacer == nil {
		return text
	}
	return c.replacer.Replace(text)
}

func (c concealer) concealChanges(changes []policy.Change) {
	for i := range changes {
		changes[i].Text, changes[i].Witness = c.conceal(changes[i].Text), c.conceal(changes[i].Witness)
	}
}
