package lint

import (
	"time"

	"github.com/sbxc/sbxc/policy"
)

var unboundedQuota = rule{
	Rule: Rule{
		Name:     "unbounded-quota",
		Severity: Medium,
		Summary:  "The policy makes a quota that protects the machine unlimited.",
		Why:      "An infinite loop or a leak can then starve everything else on the machine.",
		Fix:      "Set a generous limit instead.",
	},
	check: checkUnboundedQuota,
}

// meaninglessQuotas are the values from which a quota no longer protects any usual machine.
var meaninglessQuotas = map[policy.QuotaName]int64{
	policy.QuotaMemory: 1 << 40, policy.QuotaScratch: 1 << 40, policy.QuotaFileSize: 100 << 40, policy.QuotaCPU: 1000 * 1000,
	policy.QuotaTimeout: int64(365 * 24 * time.Hour), policy.QuotaProcesses: 1_000_000, policy.QuotaOpenFiles: 100_000_000,
	policy.QuotaConnections: 1_000_000,
}

func quotaCause(name policy.QuotaName, limit policy.Limit) cause {
	return cause{"quota." + string(name), limit.Origin}
}

func checkUnboundedQuota(a *analysis) []violation {
	var violations []violation
	var defaults policy.Policy
	for _, name := range policy.QuotaNames() {
		if limit := a.policy.Quota(name); limit.Unlimited && !defaults.Quota(name).Unlimited {
			c := quotaCause(name, limit)
			violations = append(violations, violation{cause: c, message: c.entry + " is unlimited"})
		} else if least, known := meaninglessQuotas[name]; known && limit.Value >= least {
			c := quotaCause(name, limit)
			violations = append(violations, violation{cause: c, message: c.entry + " is " + limit.Text + ", which is as good as unlimited"})
		}
	}
	return violations
}
