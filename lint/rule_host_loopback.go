package lint

import "github.com/sbxc/sbxc/policy"

var hostLoopback = rule{
	Rule: Rule{
		Name:     "host-loopback",
		Severity: Medium,
		Summary:  "Reaches the host's loopback.",
		Why:      "Local databases, debuggers and development servers seldom ask for a password.",
		Fix:      "Start the service inside the sandbox, whose own loopback is always open, or grant its one port.",
	},
	check: checkHostLoopback,
}

func checkHostLoopback(r *reach) []fault {
	return r.outletFaults(func(o outlet) (policy.Access, string) {
		if o.host != policy.Localhost {
			return policy.Access{}, ""
		}
		return o.connect(o.host), "reaches the host's own services on port " + some(describe(o.rule.Ports, policy.PortRange.String), 3)
	})
}
