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

// meaninglessFrom returns the value from which a quota no longer protects any usual machine.
func meaninglessFrom(name policy.QuotaName) (int64, bool) {
	switch name {
	case policy.QuotaMemory, policy.QuotaScratch:
		return 1 << 40, true
	case policy.QuotaFileSize:
		return 100 << 40, true
	case policy.QuotaCPU:
		return 1000 * 1000, true
	case policy.QuotaTimeout:
		return int64(365 * 24 * time.Hour), true
	case policy.QuotaProcesses, policy.QuotaConnections:
		return 1_000_000, true
	case policy.QuotaOpenFiles:
		return 100_000_000, true
	}
	return 0, false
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
		} else if least, known := meaninglessFrom(name); known && limit.Value >= least {
			c := quotaCause(name, limit)
			violations = append(violations, violation{cause: c, message: c.entry + " is " + limit.Text + ", which is as good as unlimited"})
		}
	}
	return violations
}
