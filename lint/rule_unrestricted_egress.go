package lint

import "github.com/sbxc/sbxc/policy"

var unrestrictedEgress = rule{
	Rule: Rule{
		Name:     "unrestricted-egress",
		Severity: High,
		Summary:  "The workload can connect to any host, or to an address range in which anyone can rent a server.",
		Why:      "It can send everything that it reads to an attacker's server. A blocklist does not prevent that.",
		Fix:      "List the hosts that the task needs.",
	},
	family: egressFamily,
	check:  checkUnrestrictedEgress,
}

func checkUnrestrictedEgress(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		prefix, ok := h.Pattern.Prefix()
		switch {
		case h.Pattern == policy.AnyHost:
			return h.connect(h.host), "allows the whole internet"
		case ok && h.class() == policy.PublicAddress && (prefix.Bits() < 16 || prefix.Addr().Is6() && prefix.Bits() < 32):
			return h.connect(h.host), "allows a large part of the internet"
		}
		return policy.Access{}, ""
	})
}
