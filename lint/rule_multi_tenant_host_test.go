package lint_test

import "testing"

func TestMultiTenantHost(t *testing.T) {
	r := ruleTest{t, "multi-tenant-host"}
	r.fires("connect storage.googleapis.com:443", egress(`"storage.googleapis.com"`, ""))
	r.fires("connect s3.eu-west-1.amazonaws.com:443", egress(`"s3.eu-west-1.amazonaws.com"`, ""))
	r.fires("connect api.github.com:443", egress(`"api.github.com"`, `paths = ["/repos/**"]`))
	r.quiet(egress(`"api.github.com"`, `paths = ["/repos/acme/**"]`))
	r.quiet(egress(`"acme.s3.amazonaws.com"`, ""))
}
