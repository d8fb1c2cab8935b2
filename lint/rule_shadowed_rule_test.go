package lint_test

import "testing"

func TestShadowedRule(t *testing.T) {
	r := ruleTest{t, "shadowed-rule"}
	r.fires("read ./docs", paths(`write = ["./"]; read = ["./docs"]`))
	r.fires("connect a.example.com:443", egress(`"*.example.com", "a.example.com"`, ""))
	r.fires("connect api.example.com:443", anAPI+`egress "get" { hosts = ["api.example.com"]; methods = ["GET"] }`)
	r.quiet(paths(`read = ["./"]; write = ["./out"]; execute = ["./bin"]`))
	r.quiet(paths(`read = ["~/", "./"]`))
	r.quiet(paths(`read = ["./", "./tmp/keep"]; scratch = ["./tmp"]`))
	r.quiet(anAPI + `egress "ask" { hosts = ["api.example.com"]; methods = ["POST"]; approve = true }`)
}
