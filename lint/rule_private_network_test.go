package lint_test

import "testing"

func TestPrivateNetwork(t *testing.T) {
	r := ruleTest{t, "private-network"}
	r.fires("connect 10.0.0.1:443", egress(`"10.0.0.0/8"`, ""))
	r.fires("connect wiki.example.com:443", egress(`"wiki.example.com"`, `private = true`))
	r.fires("connect 10.0.0.1:443", egress(`"*"`, `private = true`))
	r.quiet(egress(`"*", "8.0.0.0/6"`, ""))
	r.quiet(egress(`"10.1.2.3"`, "") + `network { deny = ["10.0.0.0/8"] }`)
}
