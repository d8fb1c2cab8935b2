package lint

import "github.com/sbxc/sbxc/policy"

var privateNetwork = rule{
	Rule: Rule{
		Name:     "private-network",
		Severity: Medium,
		Summary:  "The workload can connect to private addresses.",
		Why:      "Services on an internal network often trust any client that can connect.",
		Fix:      "List individual hosts and ports, and waive this finding for those that the task needs.",
	},
	check: checkPrivateNetwork,
}

func checkPrivateNetwork(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.class() == policy.PrivateAddress {
			return h.connect(h.host), "is in a private network"
		}
		if !h.rule.Private || h.class() != policy.PublicAddress {
			return policy.Access{}, ""
		}
		if _, isAddress := h.Pattern.Prefix(); !isAddress && h.Pattern != policy.AnyHost {
			return h.connect(h.host), "may resolve to a private or loopback address, because the rule has private = true"
		}
		for _, special := range policy.SpecialRanges() {
			host := policy.HostOf(special.Prefix.Addr().Next())
			if special.Class == policy.PrivateAddress && h.matches(host) && a.allows(h.connect(host)) {
				return h.connect(host), "includes private networks, because the rule has private = true"
			}
		}
		return policy.Access{}, ""
	})
}
