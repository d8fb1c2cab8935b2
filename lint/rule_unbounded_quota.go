package lint

import "github.com/sbxc/sbxc/policy"

var unboundedQuota = rule{
	Rule: Rule{
		Name:     "unbounded-quota",
		Severity: Medium,
		Summary:  "Lifts a quota that protects the machine.",
		Why:      "A loop or a leak then takes the machine from everything else on it.",
		Fix:      "Set a generous number instead.",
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
