package lint_test

import "testing"

func TestHostCommand(t *testing.T) {
	r := ruleTest{t, "host-command"}
	r.fires("secret T api.example.com", anAPI+`secret "T" { command = ["gh", "auth", "token"]; egress = ["e"] }`)
	r.quiet(anAPI + `secret "T" { env = "T"; egress = ["e"] }`)
}
