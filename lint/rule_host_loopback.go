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

func checkHostLoopback(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.host != policy.Localhost {
			return policy.Access{}, ""
		}
		return h.connect(h.host), "reaches services on the host's loopback, on port " + joinAnd(distinct(h.rule.Ports, policy.PortRange.String), 3)
	})
}
