package lang

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualMatchesTheLanguage(t *testing.T) {
	page, err := os.ReadFile("../docs/language.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := strings.Split(string(page), "```hcl\n")[1:]
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		example, _, _ = strings.Cut(example, "```")
		p := text(example).last(t)
		for _, test := range p.Tests {
			for _, claim := range test.Claims {
				if got := decide(t, p, claim.Access.String()); got.Effect != claim.Want {
					t.Errorf("%s: %s gets %+v", p.Name, claim.Access, got)
				}
			}
		}
	}
}
