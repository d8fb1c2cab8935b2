package lint

import "github.com/sbxc/sbxc/policy"

var unrestrictedEgress = rule{
	Rule: Rule{
		Name:     "unrestricted-egress",
		Severity: High,
		Summary:  "Connects to any host, or to a range in which anyone can rent one.",
		Why:      "All that the workload reads can go to an attacker's server. A blocklist does not change that.",
		Fix:      "Name the hosts that the work needs.",
	},
	family: reachingHost,
	check:  checkUnrestrictedEgress,
}

func checkUnrestrictedEgress(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		prefix, ok := o.Pattern.Prefix()
		switch {
		case o.Pattern == policy.AnyHost:
			return o.connect(o.host), "opens the whole internet"
		case ok && o.class() == policy.PublicAddress && (prefix.Bits() < 16 || prefix.Addr().Is6() && prefix.Bits() < 32):
			return o.connect(o.host), "opens a large part of the internet"
		}
		return policy.Access{}, ""
	})
}
