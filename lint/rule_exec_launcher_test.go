package lint_test

import "testing"

func TestExecLauncher(t *testing.T) {
	r := ruleTest{t, "exec-launcher"}
	r.fires("exec git", `programs = ["git", "cat"]; `)
	r.fires("exec python3.12", `programs = ["python3.12"]; `)
	r.fires("exec /usr/bin/env", `programs = ["/usr/bin/env"]; `)
	r.quiet(`programs = ["cat", "jq"]; `)
	r.quiet("")
}
