package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var ineffectiveQuota = rule{
	Rule: Rule{
		Name:     "ineffective-quota",
		Severity: Low,
		Summary:  "A quota can never be reached.",
		Why:      "It looks like a limit but has no effect.",
		Fix:      "Remove the quota, or set it below the limit that is reached first.",
	},
	check: checkIneffectiveQuota,
}

func (a *analysis) whyIneffective(name policy.QuotaName, limit policy.Limit) string {
	p := a.policy
	switch name {
	case policy.QuotaScratch:
		if limit.Exceeds(p.Quota(policy.QuotaMemory)) {
			return "scratch counts toward memory, which is " + p.Quota(policy.QuotaMemory).Text
		}
	case policy.QuotaConnections, policy.QuotaUpload, policy.QuotaDownload, policy.QuotaConnectTimeout:
		if len(a.outboundChannels()) == 0 {
			return "the policy has no network"
		}
		if name == policy.QuotaConnectTimeout && limit.Exceeds(p.Quota(policy.QuotaTimeout)) {
			return "the whole run ends after " + p.Quota(policy.QuotaTimeout).Text
		}
	case policy.QuotaDisk, policy.QuotaDiskWrite:
		keepsState := slices.ContainsFunc(p.Paths, func(rule policy.PathRule) bool { return rule.Kind == policy.PathState })
		if !keepsState && len(a.grantsWith(policy.MayWrite)) == 0 {
			return "the policy allows no writes to disk"
		}
	}
	return ""
}

func checkIneffectiveQuota(a *analysis) []violation {
	var violations []violation
	for _, name := range policy.QuotaNames() {
		limit, stated := a.policy.Quotas[name]
		if !stated || limit.Unlimited {
			continue
		}
		if c, why := quotaCause(name, limit), a.whyIneffective(name, limit); why != "" {
			violations = append(violations, violation{cause: c, message: c.entry + " has no effect: " + why})
		}
	}
	return violations
}
