package lint

import "github.com/sbxc/sbxc/policy"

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
		}
	}
	return violations
}
