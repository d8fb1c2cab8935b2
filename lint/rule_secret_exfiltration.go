package lint

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

var secretExfiltration = rule{
	Rule: Rule{
		Name:     "secret-exfiltration",
		Severity: Critical,
		Summary:  "The workload can read a credential store and send data out.",
		Why:      "Any granted host can receive the data, because even a GET can carry it in the URL. A stolen key works from anywhere, long after the run.",
		Fix:      "Grant a narrower path, or deny the store. A secret block lets the workload use a credential without seeing it.",
	},
	family: readFamily,
	check:  checkSecretExfiltration,
}

func checkSecretExfiltration(a *analysis) []violation {
	violations := checkSecretRead(a)
	if len(violations) == 0 {
		return nil
	}
	channels := a.outboundChannels()
	if len(channels) == 0 {
		return nil
	}
	return a.withChannels(violations, channels)
}

// withChannels adds to each message where the data can be sent.
func (a *analysis) withChannels(violations []violation, channels []string) []violation {
	for i := range violations {
		violations[i].message += ", which can be sent to " + a.joinDestinations(channels)
	}
	return violations
}

// outboundChannels lists every host, socket and published port through which data can leave.
func (a *analysis) outboundChannels() []string {
	channels := a.destinationNames()
	for _, g := range a.grantsWith(policy.MayConnect) {
		channels = append(channels, "the socket "+string(g.Path))
	}
	for _, listen := range a.policy.Network.Listen {
		channels = append(channels, fmt.Sprintf("clients of port %d", listen.Port))
	}
	return channels
}
