package lint_test

import "testing"

func TestPlaintextEgress(t *testing.T) {
	r := ruleTest{t, "plaintext-egress"}
	r.fires("GET http://a.example.com/", egress(`"a.example.com", "b.example.com"`, `ports = [80, 443]`))
	r.fires("POST http://a.example.com/v1/example", egress(`"a.example.com"`, `ports = [80]; methods = ["POST"]; paths = ["/v1/*"]`))
	r.quiet(anAPI)
	r.quiet(egress(`"localhost"`, `ports = [80]`))
}
