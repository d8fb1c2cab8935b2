package lint_test

import "testing"

func TestEgressFilterBypass(t *testing.T) {
	r := ruleTest{t, "egress-filter-bypass"}
	r.fires("connect dns.google:443", egress(`"dns.google"`, ""))
	r.fires("connect 1.1.1.1:443", egress(`"1.1.1.0/24"`, ""))
	r.fires("connect dns.google.com:443", egress(`"*.google.com"`, ""))
	r.fires("connect ns.example.com:53", egress(`"ns.example.com"`, `protocol = "tcp"; ports = [53]`))
	r.fires("connect localhost:3128", egress(`"localhost"`, `ports = [3128]`))
	r.quiet(egress(`"api.example.com", "mine.ngrok.app"`, ""))
	r.quiet(egress(`"*"`, ""))
}
