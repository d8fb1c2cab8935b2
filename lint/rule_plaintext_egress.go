package lint

import "github.com/sbxc/sbxc/policy"

var plaintextEgress = rule{
	Rule: Rule{
		Name:     "plaintext-egress",
		Severity: Low,
		Summary:  "Speaks HTTP without TLS.",
		Why:      "Anyone on the way can read what is sent, and change what comes back.",
		Fix:      "Remove port 80 from the rule.",
	},
	check: checkPlaintextEgress,
}

func checkPlaintextEgress(r *reach) []fault {
	var faults []fault
	var last *policy.Egress
	for _, o := range r.outlets {
		if o.rule != last && o.rule.Protocol == policy.HTTP && o.rule.HasPort(80) && o.class() == policy.PublicAddress {
			last = o.rule
			faults = append(faults, fault{
				cause:   cause{o.rule.String(), o.rule.Origin},
				witness: r.request(o, 80),
				message: o.rule.String() + " allows unencrypted HTTP on port 80",
			})
		}
	}
	return faults
}
