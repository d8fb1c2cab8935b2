package knownpaths

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestRowsAreWellFormed(t *testing.T) {
	for _, rows := range [][]Row{Credentials, AutoRun} {
		seen := map[string]bool{}
		for _, row := range rows {
			names := strings.Split(row.Path, "/")
			twoStars := slices.ContainsFunc(names[1:], func(name string) bool { return strings.Count(name, "*") > 1 })
			if !slices.Contains([]string{"", "~", ".", "**"}, names[0]) || twoStars || row.Holds == "" || seen[row.Path] {
				t.Errorf("%q is malformed or repeated", row)
			}
			seen[row.Path] = true
		}
	}
}

// Stored waivers match the witnesses that these rows give.
func TestReleasedRowsKeepTheirOrderAndText(t *testing.T) {
	released := slices.Concat(Credentials[:100], AutoRun[:100])
	const want = "fcb8a57e5e7d0e643a92b56c711fddd6ffc2fcaeb5f8007aaaae92b7d5fd2e73"
	if got := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, released))); got != want {
		t.Errorf("the released rows hash to %s; add rows only at the end", got)
	}
}

func TestIsCredentialName(t *testing.T) {
	for name, want := range map[string]bool{
		".env": true, ".env.eu": true, ".env~": true, ".dev.vars": true, ".dev.vars.eu": true, ".ssh": true, "id_rsa": true, "id_dsa": true,
		"secrets.yml": true, "secrets.yaml": true, "prod.tfstate": true,
		".env.example": false, ".dev.vars.example": false, ".envrc": false, "id_rsa.pub": false, "tokenizer": false, "config": false, "": false,
	} {
		if got := IsCredentialName(name); got != want {
			t.Errorf("IsCredentialName(%q) = %t, want %t", name, got, want)
		}
	}
}
