package lint_test

import "testing"

func TestStaleWaiver(t *testing.T) {
	r := ruleTest{t, "stale-waiver"}
	git := `programs = ["git"]; `
	r.fires(`waive "exec-launcher"`, `waive "exec-launcher" { reason = "Reviewed.";  }; `)
	r.fires(`waive "exec-launcher"`, git+`waive "exec-launcher" { reason = "Reviewed."; match = "exec sh" }; `)
	r.fires(`waive "exec-launcher"`, git+`waive "exec-launcher" { reason = "Reviewed."; expires = "2027-06-29" }; `)
	r.fires(`waive "exec-lancher"`, git+`waive "exec-lancher" { reason = "Reviewed.";  }; `)
	r.fires(`waive "boundary-exceeded"`, `waive "boundary-exceeded" { reason = "Reviewed.";  }; `)
	r.fires(`waive "access-widened"`, `waive "access-widened" { reason = "Reviewed.";  }; `)
	r.quiet(git + `waive "exec-launcher" { reason = "Reviewed."; match = "exec git"; expires = "2027-06-30" }; `)
	r.quiet(`waive "access-widened" { reason = "Reviewed."; match = "read ./docs" }; `)
	// The waiver still matches, although a more severe finding on the same entry hides its finding.
	r.quiet(paths(`read = ["~/.ssh"]`) + anAPI + `waive "secret-read" { reason = "Reviewed.";  }; `)
}
