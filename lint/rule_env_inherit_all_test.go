package lint_test

import "testing"

func TestEnvInheritAll(t *testing.T) {
	r := ruleTest{t, "env-inherit-all"}
	r.fires("env AWS_SECRET_ACCESS_KEY", `env { pass = ["*"] }; `)
	r.fires("env AWS_SECRET_ACCESS_KEY", `env { pass = ["*_*"] }; `)
	r.quiet(`env { pass = ["LC_*", "CI"] }; `)
}
