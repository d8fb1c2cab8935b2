package lint_test

import "testing"

func TestUnboundedQuota(t *testing.T) {
	r := ruleTest{t, "unbounded-quota"}
	r.fires("quota.timeout", `quota { timeout = "unlimited" }; `)
	r.quiet(`quota { timeout = "48h"; output = "unlimited" }; `)
}
