package lang

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// merge builds a block's policy, with everything that it extends, and validates it.
func (l *loader) merge(b *block) *policy.Policy {
	inherited := l.resolveExtends(b, nil)
	size, paths := 0, 0
	for _, s := range inherited.settings {
		size += 1 + s.size
	}
	for _, a := range inherited.ancestors {
		size, paths = size+a.size(), paths+len(a.own.Paths)
	}
	if l.TooManyErrors() || !l.chargeMerged(size, b.own.Origin) {
		return nil
	}
	p := &policy.Policy{
		Name: b.own.Name, Description: b.own.Description, Origin: b.own.Origin, Isolation: policy.Process,
		Labels: b.own.Labels, Waivers: b.own.Waivers, Variables: b.doc.variables, Unused: b.doc.unused,
	}
	p.Paths = slices.Grow(p.Paths, paths)
	scopes := scopesOf(inherited.ancestors)
	for _, a := range inherited.ancestors {
		a.mergePaths(p, scopes[a.block])
		a.mergeInto(p)
		p.HasParents = p.HasParents || a.block != b && a.doc.path != ""
		a.mergeTests(p, a.block != b)
		if a.doc.path == "" {
			l.file.Sources[a.doc.name] = a.doc.text
		}
	}
	var repeated bool
	if p.Parents, repeated = parentsOf(inherited.ancestors); repeated {
		l.dropRepeats(p)
	}
	for _, name := range slices.Sorted(maps.Keys(inherited.settings)) {
		inherited.settings[name].apply(p, inherited.settings[name].origin)
	}
	for _, problem := range p.Validate() {
		// The missing entry may be in the part that could not be decoded.
		if !inherited.invalid || !problem.Lacking {
			l.Errorf(problem.Origin.Editable(), "%s", problem.Message)
		}
	}
	return p
}

// mergeTests adds the block's tests: all of the policy's own, and those of a parent that are marked inherit.
func (a ancestor) mergeTests(p *policy.Policy, isParent bool) {
	for _, test := range a.own.Tests {
		if isParent {
			test.From = a.own.Name
		}
		if !isParent || test.Inherit {
			p.Tests = append(p.Tests, test)
		}
	}
}

func (l *loader) chargeMerged(entries int, at policy.Origin) bool {
	if l.budget.merged += entries; l.budget.merged > maxMerged {
		l.Exhaust(at.Position, fmt.Sprintf("the policies of a file are limited to %d entries together, counting what each inherits", maxMerged))
	}
	return !l.Exceeded()
}

// size counts the entries that are inherited from a block.
func (k *block) size() int {
	own := &k.own
	n := len(own.Paths) + len(own.Network.Deny) + len(own.Network.Listen) + len(own.Network.Sockets) +
		len(own.Env.Pass) + len(own.Syscalls.Allow) + len(own.Syscalls.Deny) + len(own.Pools) + len(own.Waivers)
	for _, rule := range own.Egress {
		n += 1 + len(rule.Hosts) + len(rule.Ports) + len(rule.Methods) + len(rule.Paths) + len(rule.Subjects)
	}
	for _, secret := range own.Secrets {
		n += 1 + len(secret.Egress)
	}
	for _, test := range own.Tests {
		if n++; test.Inherit {
			n += len(test.Claims)
		}
	}
	if own.Input != nil {
		// Each policy's validation parses the patterns and the schema again.
		n += 100 * len(own.Input.Reject)
		if schema := k.settings["input.schema"]; schema != nil {
			n += len(schema.canonical) / hcleval.BytesPerStep
		}
	}
	return n
}

// mergePaths adds the block's paths, which are the only list that a preset has. An entry that except can
// lift is added once for each of its scopes, so it stays in force unless all of them lift it.
func (a ancestor) mergePaths(p *policy.Policy, scopes []scopeRef) {
	for _, rule := range a.own.Paths {
		if a.doc.path == "" {
			rule.Origin.Via = a.via
		}
		if scopes == nil || !isScoped(rule) {
			p.Paths = append(p.Paths, rule)
			continue
		}
		for _, scope := range scopes {
			rule.Scope, rule.Origin.Via = scope.number, scope.via
			p.Paths = append(p.Paths, rule)
		}
	}
}

func (a ancestor) mergeInto(p *policy.Policy) {
	own := &a.own
	p.Egress = append(p.Egress, own.Egress...)
	p.Network.Deny = append(p.Network.Deny, own.Network.Deny...)
	p.Network.Listen = append(p.Network.Listen, own.Network.Listen...)
	p.Network.Sockets = append(p.Network.Sockets, own.Network.Sockets...)
	p.Env.Pass = append(p.Env.Pass, own.Env.Pass...)
	p.Secrets = append(p.Secrets, own.Secrets...)
	p.Syscalls.Allow = append(p.Syscalls.Allow, own.Syscalls.Allow...)
	p.Syscalls.Deny = append(p.Syscalls.Deny, own.Syscalls.Deny...)
	p.Pools = append(p.Pools, own.Pools...)
	if own.Undo != nil {
		p.Undo = new(*own.Undo)
	}
	if own.Input != nil {
		if p.Input == nil {
			p.Input = &policy.Input{}
		}
		p.Input.Reject, p.Input.Origin = append(p.Input.Reject, own.Input.Reject...), own.Input.Origin
	}
	if own.Output != nil {
		if p.Output == nil {
			p.Output = &policy.Output{Redact: []policy.Stream{}}
		}
		for _, stream := range own.Output.Redact {
			if !slices.Contains(p.Output.Redact, stream) {
				p.Output.Redact = append(p.Output.Redact, stream)
			}
		}
		p.Output.Origin = own.Output.Origin
	}
}
