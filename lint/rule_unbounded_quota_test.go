package lint_test

import "testing"

func TestUnboundedQuota(t *testing.T) {
	r := ruleTest{t, "unbounded-quota"}
	r.fires("quota.timeout", `quota { timeout = "unlimited" }; `)
	r.quiet(`quota { timeout = "48h"; output = "unlimited" }; `)
}

func TestAQuotaThatNoMachineReachesIsUnbounded(t *testing.T) {
	r := ruleTest{t, "unbounded-quota"}
	r.fires("quota.memory", `quota { memory = "4096GiB" }`)
	r.fires("quota.timeout", `quota { timeout = "87600h" }`)
	r.quiet(`quota { memory = "512GiB"; timeout = "720h" }`)
}
