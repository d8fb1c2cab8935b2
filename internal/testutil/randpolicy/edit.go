package randpolicy

import (
	"encoding/json"
	"slices"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/policy"
)

// Clone returns a copy that shares nothing with p.
func Clone(p *policy.Policy) *policy.Policy {
	clone := &policy.Policy{}
	return must(clone, json.Unmarshal(must(json.Marshal(p)), clone))
}

// dropping returns an edit for each item of a list, which drops that item.
func dropping[T any](list *[]T) (edits []func()) {
	for i := range *list {
		edits = append(edits, func() { *list = slices.Delete(*list, i, i+1) })
	}
	return edits
}

// remove drops one entry, or one attribute of an entry.
func remove(t *rapid.T, p *policy.Policy) {
	edits := slices.Concat(
		dropping(&p.Paths), dropping(&p.Egress), dropping(&p.Programs), dropping(&p.Network.Deny),
		dropping(&p.Secrets), dropping(&p.Env.Set), dropping(&p.Syscalls.Deny),
		when(p.Programs != nil, func() { p.Programs = nil }), when(p.Undo != nil, func() { p.Undo = nil }))
	for i := range p.Paths {
		edits = append(edits, when(p.Paths[i].Kind == policy.PathDeny, func() { p.Paths[i].Kind = policy.PathProtect })...)
	}
	for i := range p.Egress {
		rule := &p.Egress[i]
		edits = slices.Concat(edits,
			when(rule.Approve, func() { rule.Approve = false }), when(rule.Private, func() { rule.Private = false }),
			when(rule.Methods != nil, func() { rule.Methods = nil }), when(rule.Paths != nil, func() { rule.Paths = nil }))
	}
	pick(t, append(edits, func() { p.Capabilities = nil }))()
}

func grant(p *policy.Policy, c policy.Capability) {
	if !p.Has(c) {
		p.Capabilities = append(p.Capabilities, policy.CapabilityRule{Name: c})
	}
}

// complete adds the capabilities that the entries need, and drops secrets that have no rule
// and variables that a secret has taken.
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
	p.Env.Set = slices.DeleteFunc(p.Env.Set, func(v policy.EnvValue) bool {
		return slices.ContainsFunc(p.Secrets, func(s policy.Secret) bool { return s.Name == v.Name })
	})
	return p
}
