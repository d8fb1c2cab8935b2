package lint

import "github.com/sbxc/sbxc/policy"

var metadataEndpoint = rule{
	Rule: Rule{
		Name:     "metadata-endpoint",
		Severity: Critical,
		Summary:  "Reaches a cloud's metadata service.",
		Why:      "It hands the machine's cloud credentials to whoever asks.",
		Fix:      "Remove the address. Give the workload one narrow credential through a secret block.",
	},
	check: checkMetadataEndpoint,
}

func checkMetadataEndpoint(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		if o.class() != policy.MetadataAddress {
			return policy.Access{}, ""
		}
		return o.connect(o.host), "is an address on which clouds hand out the machine's credentials"
	})
}
