package lint_test

import "testing"

func TestUnrestrictedEgress(t *testing.T) {
	r := ruleTest{t, "unrestricted-egress"}
	r.fires("connect example.org:443", egress(`"*"`, ""))
	r.fires("connect example.test1:443", egress(`"0.0.0.0/0"`, "")+`network { deny = ["*.org"] }`)
	r.fires("connect 1.0.0.1:443", egress(`"0.0.0.0/1"`, ""))
	r.fires("connect 52.128.0.1:443", egress(`"52.0.0.0/8"`, "")+`network { deny = ["52.0.0.0/9"] }`)
	r.quiet(egress(`"203.0.113.0/24", "10.0.0.0/8", "*.example.com"`, ""))
	r.quiet(egress(`"*"`, "") + `network { deny = ["*"] }`)
}
