package lint_test

import "testing"

func TestHostLoopback(t *testing.T) {
	r := ruleTest{t, "host-loopback"}
	r.fires("connect localhost:3000", egress(`"127.0.0.1"`, `ports = [3000]`))
	r.quiet(egress(`"*"`, ""))
	r.quiet(`network { listen = [3000] }`)
}
