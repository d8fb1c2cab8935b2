package lint

import "github.com/sbxc/sbxc/policy"

var hostLoopback = rule{
	Rule: Rule{
		Name:     "host-loopback",
		Severity: Medium,
		Summary:  "The workload can connect to the host's loopback interface.",
		Why:      "Local databases, debuggers and development servers rarely require a password.",
		Fix:      "Start the service inside the sandbox, where loopback is always available, or grant only the service's port.",
	},
	check: checkHostLoopback,
}

func checkHostLoopback(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.host != policy.Localhost {
			return policy.Access{}, ""
		}
		return h.connect(h.host), "reaches services on the host's loopback, on port " + a.joinAnd(distinct(h.rule.Ports, policy.PortRange.String), 3)
	})
}
