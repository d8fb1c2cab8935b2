package lint

import "github.com/sbxc/sbxc/policy"

var metadataEndpoint = rule{
	Rule: Rule{
		Name:     "metadata-endpoint",
		Severity: Critical,
		Summary:  "The workload can connect to a cloud metadata service.",
		Why:      "The service returns the machine's cloud credentials to any client.",
		Fix:      "Remove the address. Give the workload one narrowly scoped credential through a secret block.",
	},
	check: checkMetadataEndpoint,
}

func checkMetadataEndpoint(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.class() != policy.MetadataAddress {
			return policy.Access{}, ""
		}
		return h.connect(h.host), "is a cloud metadata address, which serves the machine's credentials"
	})
}
