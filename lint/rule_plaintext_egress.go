package lint

import "github.com/sbxc/sbxc/policy"

var plaintextEgress = rule{
	Rule: Rule{
		Name:     "plaintext-egress",
		Severity: Low,
		Summary:  "The workload can use HTTP without TLS.",
		Why:      "Anyone on the network path can read the requests and modify the responses.",
		Fix:      "Replace port 80 with 443, and use HTTPS.",
	},
	check: checkPlaintextEgress,
}

func checkPlaintextEgress(a *analysis) []violation {
	var violations []violation
	var last *policy.Egress
	for _, h := range a.egressHosts {
		if h.rule != last && h.rule.Protocol == policy.HTTP && h.rule.HasPort(80) && h.class() == policy.PublicAddress {
			last = h.rule
			violations = append(violations, violation{
				cause:   cause{h.rule.String(), h.rule.Origin},
				witness: a.request(h, 80),
				message: h.rule.String() + " allows unencrypted HTTP on port 80",
			})
		}
	}
	return violations
}
