package lint

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var secretDestination = rule{
	Rule: Rule{
		Name:     "secret-destination",
		Severity: High,
		Summary:  "A secret goes to a wildcard, or a well-known credential to a host that is not its service.",
		Why:      "Whoever runs that host receives the real value, and not the placeholder.",
		Fix:      "Give the secret an egress rule that names only its own service. Waive the finding for a gateway or a server of your own.",
	},
	check: checkSecretDestination,
}

func checkSecretDestination(a *analysis) []violation {
	type destination struct {
		secret  *policy.Secret
		pattern policy.HostPattern
		host    policy.Host
	}
	var violations []violation
	seen := map[destination]bool{}
	for _, h := range a.egressHosts {
		for _, secret := range a.secrets[h.rule.Name] {
			if seen[destination{secret, h.Pattern, h.host}] {
				continue
			}
			seen[destination{secret, h.Pattern, h.host}] = true
			var where string
			switch domains := serviceDomains()[cmp.Or(secret.Env, secret.Name)]; {
			case strings.Contains(string(h.Pattern), "*"):
				where = "every host that matches " + string(h.Pattern)
			case domains != nil && !inAnyDomain(string(h.Pattern), domains):
				where = string(h.Pattern) + ", which is not in " + domains[0]
			case domains != nil && isCustomerServer(h.Pattern):
				where = string(h.Pattern) + ", which is a customer's server and not the service"
			default:
				continue
			}
			if witness := (policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: h.host}); h.host != "" && a.allows(witness) {
				c := cause{fmt.Sprintf("secret %q", secret.Name), secret.Origin}
				violations = append(violations, violation{cause: c, witness: witness, message: "the egress proxy sends " + secretWithSource(secret) + " to " + where})
			}
		}
	}
	return violations
}
