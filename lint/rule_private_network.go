package lint

import "github.com/sbxc/sbxc/policy"

var privateNetwork = rule{
	Rule: Rule{
		Name:     "private-network",
		Severity: Medium,
		Summary:  "Reaches private addresses.",
		Why:      "Services on an internal network often trust whoever can connect.",
		Fix:      "Name single hosts and ports, and waive this for the ones that the work needs.",
	},
	check: checkPrivateNetwork,
}

func checkPrivateNetwork(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		if o.class() == policy.PrivateAddress {
			return o.connect(o.host), "lies in a private network"
		}
		if !o.rule.Private || o.class() != policy.PublicAddress {
			return policy.Access{}, ""
		}
		if _, isAddress := o.Pattern.Prefix(); !isAddress && o.Pattern != policy.AnyHost {
			return o.connect(o.host), "may lead to a private or loopback address, since the rule has private = true"
		}
		for _, special := range policy.SpecialRanges() {
			host := policy.HostOf(special.Prefix.Addr().Next())
			if special.Class == policy.PrivateAddress && o.spans(host) && r.allows(o.connect(host)) {
				return o.connect(host), "takes in private networks, since the rule has private = true"
			}
		}
		return policy.Access{}, ""
	})
}
