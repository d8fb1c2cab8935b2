package lint_test

import "testing"

func TestSecretEnv(t *testing.T) {
	r := ruleTest{t, "secret-env"}
	r.fires("env GITHUB_TOKEN", `env { pass = ["GITHUB_TOKEN"] }; `)
	r.fires("env AWS_SECRET_ACCESS_KEY", `env { pass = ["AWS_*"] }; `)
	r.fires("env SHOP_API_KEY", `env { pass = ["SHOP_API_KEY"] }; `)
	r.quiet(`env { pass = ["CI", "LC_*", "TOKENIZERS_PARALLELISM"] }; `)
	r.quiet(`env { pass = ["*"] }; `)
	r.quiet(`env { pass = ["GH_TOKEN"] }; ` + anAPI + `secret "GH_TOKEN" { env = "GH_TOKEN"; egress = ["e"] }`)
}
