package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var ineffectiveQuota = rule{
	Rule: Rule{
		Name:     "ineffective-quota",
		Severity: Low,
		Summary:  "Sets a quota that can never be reached.",
		Why:      "It reads as a limit, and limits nothing.",
		Fix:      "Remove the quota, or bring it below the one that comes first.",
	},
	check: checkIneffectiveQuota,
}

func (r *reach) whyIneffective(name policy.QuotaName, limit policy.Limit) string {
	p := r.policy
	switch name {
	case policy.QuotaScratch:
		if limit.Exceeds(p.Quota(policy.QuotaMemory)) {
			return "scratch counts toward memory, which is " + p.Quota(policy.QuotaMemory).Text
		}
	case policy.QuotaConnections, policy.QuotaUpload, policy.QuotaDownload, policy.QuotaConnectTimeout:
		if len(r.exits()) == 0 {
			return "the policy has no network"
		}
		if name == policy.QuotaConnectTimeout && limit.Exceeds(p.Quota(policy.QuotaTimeout)) {
			return "the whole run ends after " + p.Quota(policy.QuotaTimeout).Text
		}
	case policy.QuotaDiskWrite:
		keepsState := slices.ContainsFunc(p.Paths, func(rule policy.PathRule) bool { return rule.Kind == policy.PathState })
		if !keepsState && len(r.granting(policy.MayWrite)) == 0 {
			return "the policy writes to no disk"
		}
	}
	return ""
}

func checkIneffectiveQuota(r *reach) []fault {
	var faults []fault
	for _, name := range policy.QuotaNames() {
		limit, stated := r.policy.Quotas[name]
		if !stated || limit.Unlimited {
			continue
		}
		if c, why := quotaCause(name, limit), r.whyIneffective(name, limit); why != "" {
			faults = append(faults, fault{cause: c, message: c.entry + " has no effect: " + why})
		}
	}
	return faults
}
