package lint

import (
	"cmp"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var unusedCapability = rule{
	Rule: Rule{
		Name:     "unused-capability",
		Severity: Low,
		Summary:  "Has a capability that no grant uses.",
		Why:      "The capabilities tell a reviewer the most that a policy can do, and this one overstates it.",
		Fix:      "Remove the capability.",
	},
	check: checkUnusedCapability,
}

func (r *reach) uses(c policy.Capability) bool {
	p := r.policy
	paths := func(kinds ...policy.PathKind) bool {
		return slices.ContainsFunc(p.Paths, func(rule policy.PathRule) bool { return slices.Contains(kinds, rule.Kind) })
	}
	speaks := func(protocol policy.Protocol) bool {
		return slices.ContainsFunc(p.Egress, func(e policy.Egress) bool { return e.Protocol == protocol })
	}
	switch c {
	case policy.FileRead:
		return paths(policy.PathRead, policy.PathExecute, policy.PathWrite)
	case policy.FileWrite, policy.FileDelete:
		return paths(policy.PathWrite)
	case policy.EnvironmentAccess:
		return len(p.Env.Pass) > 0
	case policy.NetworkRead:
		return speaks(policy.HTTP)
	case policy.NetworkWrite:
		return speaks(policy.TCP) || len(p.Network.Listen)+len(p.Network.Sockets) > 0 || slices.ContainsFunc(p.Egress, sendsBodies)
	case policy.DatabaseRead, policy.DatabaseWrite:
		return speaks(policy.Postgres)
	case policy.CacheAccess:
		return speaks(policy.Redis)
	case policy.QueuePublish:
		return speaks(policy.NATS)
	}
	return true
}

func sendsBodies(e policy.Egress) bool {
	return e.Protocol == policy.HTTP && (e.Methods == nil || slices.ContainsFunc(e.Methods, func(m policy.Method) bool { return !m.ReadOnly() }))
}

// A shorthand is in use if any of its capabilities is.
func checkUnusedCapability(r *reach) []fault {
	settled := map[string]bool{}
	word := func(c policy.CapabilityRule) string { return cmp.Or(c.Shorthand, string(c.Name)) }
	for _, c := range r.policy.Capabilities {
		settled[word(c)] = settled[word(c)] || r.uses(c.Name)
	}
	var faults []fault
	for _, c := range r.policy.Capabilities {
		if !settled[word(c)] {
			settled[word(c)] = true
			faults = append(faults, fault{cause: cause{word(c), c.Origin}, message: "no grant uses the capability " + word(c)})
		}
	}
	return faults
}
