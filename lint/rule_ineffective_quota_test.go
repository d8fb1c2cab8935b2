package lint_test

import "testing"

func TestIneffectiveQuota(t *testing.T) {
	r := ruleTest{t, "ineffective-quota"}
	r.fires("quota.scratch", `quota { scratch = "2GiB" }; `)
	r.fires("quota.upload", `quota { upload = "1MB" }; `)
	r.fires("quota.connect_timeout", `quota { connect_timeout = "5m" }; `+anAPI)
	r.fires("quota.disk_write", `quota { disk_write = "1MB/s" }; `)
	r.quiet(`quota { memory = "64MiB" }; `)
	r.quiet(`quota { upload = "1MB"; disk_write = "1MB/s" }; ` + anAPI + paths(`write = ["./out"]`))
}
