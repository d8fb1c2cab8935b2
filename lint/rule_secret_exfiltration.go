package lint

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

var secretExfiltration = rule{
	Rule: Rule{
		Name:     "secret-exfiltration",
		Severity: Critical,
		Summary:  "Reads a credential store and has a way out.",
		Why:      "Any granted host is a way out: even a GET carries data in its URL. A stolen key works from anywhere, long after the run.",
		Fix:      "Grant a narrower path, or deny the store. A secret block lets the workload use a credential without seeing it.",
	},
	family: reading,
	check:  checkSecretExfiltration,
}

func checkSecretExfiltration(r *reach) []fault {
	faults := checkSecretRead(r)
	if len(faults) == 0 {
		return nil
	}
	exits := r.exits()
	if len(exits) == 0 {
		return nil
	}
	for i := range faults {
		faults[i].message += ", which can be sent to " + some(exits, 2)
	}
	return faults
}

// exits names every way out that the policy grants.
func (r *reach) exits() []string {
	exits := r.destinations()
	for _, g := range r.granting(policy.MayConnect) {
		exits = append(exits, "the socket "+string(g.Path))
	}
	for _, listen := range r.policy.Network.Listen {
		exits = append(exits, fmt.Sprintf("clients of port %d", listen.Port))
	}
	return exits
}
