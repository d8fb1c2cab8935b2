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
