package randpolicy

import (
	"encoding/json"
	"slices"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/policy"
)

// Clone gives a copy that shares nothing with p.
func Clone(p *policy.Policy) *policy.Policy {
	clone := &policy.Policy{}
	return must(clone, json.Unmarshal(must(json.Marshal(p)), clone))
}

func dropOne[T any](t *rapid.T, list *[]T) {
	if len(*list) > 0 {
		i := rapid.IntRange(0, len(*list)-1).Draw(t, "index")
		*list = slices.Delete(*list, i, i+1)
	}
}

func remove(t *rapid.T, p *policy.Policy) {
	switch pick(t, []string{"path", "egress", "path", "limit", "capability", "program", "programs", "block", "others"}) {
	case "path":
		dropOne(t, &p.Paths)
	case "egress":
		dropOne(t, &p.Egress)
	case "limit":
		if len(p.Egress) > 0 {
			rule := &p.Egress[rapid.IntRange(0, len(p.Egress)-1).Draw(t, "index")]
			pick(t, []func(){func() { rule.Approve = false }, func() { rule.Methods = nil }, func() { rule.Paths = nil }, func() { rule.Private = false }})()
		}
	case "capability":
		dropOne(t, &p.Capabilities)
	case "program":
		dropOne(t, &p.Programs)
	case "programs":
		p.Programs = nil
	case "block":
		dropOne(t, &p.Network.Deny)
	default:
		dropOne(t, &p.Secrets)
		dropOne(t, &p.Env.Set)
		dropOne(t, &p.Syscalls.Deny)
	}
}

func grant(p *policy.Policy, c policy.Capability) {
	if !p.Has(c) {
		p.Capabilities = append(p.Capabilities, policy.CapabilityRule{Name: c})
	}
}

// complete adds the capabilities that the entries need, and drops secrets that have no rule.
func (u Universe) complete(p *policy.Policy) *policy.Policy {
	for _, c := range []policy.Capability{policy.FileRead, policy.FileWrite, policy.EnvironmentAccess, policy.NetworkRead, policy.DatabaseRead, policy.CacheAccess, policy.QueuePublish} {
		grant(p, c)
	}
	writes := slices.ContainsFunc(p.Egress, func(e policy.Egress) bool {
		return e.Protocol == policy.TCP || slices.ContainsFunc(e.Methods, func(m policy.Method) bool { return !m.ReadOnly() })
	})
	if writes || len(p.Network.Listen)+len(p.Network.Sockets) > 0 {
		grant(p, policy.NetworkWrite)
	}
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s policy.Secret) bool {
		return !slices.ContainsFunc(p.Egress, func(e policy.Egress) bool { return e.Name == s.Egress[0] && e.Protocol == policy.HTTP })
	})
	return p
}
