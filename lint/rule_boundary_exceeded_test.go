package lint_test

import (
	"testing"

	"github.com/sbxc/sbxc/lint"
)

func TestBoundaryExceeded(t *testing.T) {
	boundary := load(t, egress(`"*.example.com"`, ""))[0]
	inside := subject(t, anAPI)
	inside.Boundary = boundary
	if found := findingsOf(checkOne(inside), "boundary-exceeded"); len(found) > 0 {
		t.Errorf("a policy inside the boundary gets %+v", found)
	}
	outside := subject(t, egress(`"example.org"`, "")+`waive "boundary-exceeded" { reason = "Please." }`)
	outside.Boundary = boundary
	found := findingsOf(checkOne(outside), "boundary-exceeded")
	if len(found) != 1 || found[0].Waived || found[0].Severity != lint.Critical {
		t.Fatalf("want one finding that the waiver does not accept, got %+v", found)
	}
	checkWitness(t, outside.Policy, found[0])
}

func TestABoundaryJudgesASecretByItsSource(t *testing.T) {
	const hosts = `egress "model" { hosts = ["model.example.com"] }; egress "other" { hosts = ["other.example.com"] }; `
	for _, source := range []string{`env = "KEY"`, `file = "~/key"`} {
		secret := func(name, rule string) string {
			return hosts + `secret "` + name + `" { ` + source + `; egress = ["` + rule + `"] }`
		}
		for text, exceeds := range map[string]bool{secret("RENAMED", "model"): false, secret("RENAMED", "other"): true, secret("KEY", "other"): true} {
			s := subject(t, text)
			s.Boundary = load(t, secret("KEY", "model"))[0]
			if found := findingsOf(checkOne(s), "boundary-exceeded"); len(found) > 0 != exceeds {
				t.Errorf("%s gets %+v", text, found)
			}
		}
	}
}

func TestScratchIsWithinABoundaryUnlessItNeedsTheHost(t *testing.T) {
	for _, c := range []struct {
		body, boundary string
		exceeds        bool
	}{
		{`capabilities = []`, withSecrets + `capabilities = []`, false},
		{`capabilities = []`, paths(`deny = ["/tmp", "**/*.key"]`), false},
		{paths(`scratch = ["~/work"]`), `description = "b"`, false},
		{paths(`state = ["~/work"]`), `description = "b"`, true},
		{paths(`read = ["./"]; scratch = ["./build"]`), paths(`read = ["./"]; deny = ["./build"]`), true},
		{`capabilities = []`, `programs = ["sh"]`, true},
	} {
		s := subject(t, c.body)
		s.Boundary = load(t, c.boundary)[0]
		if found := findingsOf(checkOne(s), "boundary-exceeded"); len(found) > 0 != c.exceeds {
			t.Errorf("%s under %s gets %+v", c.body, c.boundary, found)
		}
	}
}
