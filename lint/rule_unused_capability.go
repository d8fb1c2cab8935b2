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
		Summary:  "The policy lists a capability that no grant uses.",
		Why:      "Reviewers read the capabilities as the most that a policy can do, and this one overstates it.",
		Fix:      "Remove the capability.",
	},
	check: checkUnusedCapability,
}

func (a *analysis) uses(c policy.Capability) bool {
	p := a.policy
	paths := func(kinds ...policy.PathKind) bool {
		return slices.ContainsFunc(p.Paths, func(rule policy.PathRule) bool { return slices.Contains(kinds, rule.Kind) })
	}
	usesProtocol := func(protocol policy.Protocol) bool {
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
		return usesProtocol(policy.HTTP)
	case policy.NetworkWrite:
		return usesProtocol(policy.TCP) || len(p.Network.Listen)+len(p.Network.Sockets) > 0 || slices.ContainsFunc(p.Egress, sendsBodies)
	case policy.DatabaseRead, policy.DatabaseWrite:
		return usesProtocol(policy.Postgres)
	case policy.CacheAccess:
		return usesProtocol(policy.Redis)
	case policy.QueuePublish:
		return usesProtocol(policy.NATS)
	}
	return true
}

func sendsBodies(e policy.Egress) bool {
	return e.Protocol == policy.HTTP && (e.Methods == nil || slices.ContainsFunc(e.Methods, func(m policy.Method) bool { return !m.ReadOnly() }))
}

// checkUnusedCapability treats a shorthand as used if any capability that it expands to is used.
func checkUnusedCapability(a *analysis) []violation {
	skip := map[string]bool{}
	word := func(c policy.CapabilityRule) string { return cmp.Or(c.Shorthand, string(c.Name)) }
	for _, c := range a.policy.Capabilities {
		skip[word(c)] = skip[word(c)] || a.uses(c.Name) || a.childUses(c)
	}
	var violations []violation
	for _, c := range a.policy.Capabilities {
		if !skip[word(c)] {
			skip[word(c)] = true
			v := violation{cause: cause{word(c), c.Origin}, message: "no grant uses the capability " + word(c)}
			if c.Origin.File != a.policy.Origin.File {
				v.fix = "Set capabilities in this policy, without it. The parent's other children may need it."
			} else if c.Name == policy.NetworkWrite && a.uses(policy.NetworkRead) && !a.policy.Has(policy.NetworkRead) {
				v.fix = `Replace "network_write" with "network_read".`
			}
			violations = append(violations, v)
		}
	}
	return violations
}

// childUses reports whether a policy of the set inherits a capability from this one, and uses it.
func (a *analysis) childUses(c policy.CapabilityRule) bool {
	return slices.ContainsFunc(a.set.children()[declaration{a.File, a.policy.Name}], func(child *analysis) bool {
		return child.uses(c.Name) && slices.ContainsFunc(child.policy.Capabilities, func(inherited policy.CapabilityRule) bool {
			return inherited.Origin.Line == c.Origin.Line && child.fileOf(inherited.Origin.Position) == a.fileOf(c.Origin.Position)
		})
	})
}
