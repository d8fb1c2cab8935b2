package postgres

import (
	"slices"

	"github.com/xdg-go/stringprep"
	"golang.org/x/text/unicode/norm"
)

// saslPrep normalizes a password as PostgreSQL does, which differs from the library's
// SASLprep. PostgreSQL maps spaces before it removes invisible characters, also removes
// U+1806, looks for prohibited characters before it normalizes, and uses a prohibited password
// unchanged.
func saslPrep(password string) string {
	profile := stringprep.SASLprep
	profile.Normalize, profile.Mappings = false, slices.Clone(profile.Mappings)
	slices.Reverse(profile.Mappings)
	profile.Mappings = append(profile.Mappings, stringprep.Mapping{0x1806: nil})
	mapped, err := profile.Prepare(password)
	if err != nil || mapped == "" {
		return password
	}
	return normalize(mapped)
}

// normalize returns text in NFKC. Package norm alone would insert U+034F after every 30 combining
// marks, and PostgreSQL does not.
func normalize(text string) string {
	class := func(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }
	var decomposed []rune
	for _, r := range text {
		for _, part := range norm.NFKD.String(string(r)) {
			at := len(decomposed)
			for at > 0 && class(part) != 0 && class(decomposed[at-1]) > class(part) {
				at--
			}
			decomposed = slices.Insert(decomposed, at, part)
		}
	}
	var composed []rune
	starter := -1
	for _, r := range decomposed {
		// A mark of the same class or a higher one, between the two, blocks the composition.
		if last := len(composed) - 1; starter >= 0 && (last == starter || class(composed[last]) < class(r)) {
			if pair := []rune(norm.NFC.String(string([]rune{composed[starter], r}))); len(pair) == 1 {
				composed[starter] = pair[0]
				continue
			}
		}
		if class(r) == 0 {
			starter = len(composed)
		}
		composed = append(composed, r)
	}
	return string(composed)
}
