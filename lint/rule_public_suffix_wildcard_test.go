package lint_test

import "testing"

func TestPublicSuffixWildcard(t *testing.T) {
	r := ruleTest{t, "public-suffix-wildcard"}
	r.fires("connect example.com:443", egress(`"*.com"`, ""))
	r.fires("connect example.co.uk:443", egress(`"*.co.uk"`, ""))
	r.fires("connect example.github.io:443", egress(`"*.github.io"`, ""))
	r.fires("connect example.s3.amazonaws.com:443", egress(`"*.amazonaws.com"`, ""))
	r.fires("connect example1.com:443", egress(`"*.com"`, "")+`network { deny = ["example.com"] }`)
	r.quiet(egress(`"*.example.com", "*.team.github.io", "*.internal", "github.io"`, ""))
}
