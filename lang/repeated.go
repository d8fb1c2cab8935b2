package lang

import (
	"reflect"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// declaration identifies a policy block, whatever values its file was evaluated with.
type declaration struct {
	at   policy.Position
	name string
}

func (k *block) declaration() declaration { return declaration{k.own.Origin.Position, k.own.Name} }

// parentsOf lists each parent once, however many sets of values it is extended with. repeated
// reports whether any has several.
func parentsOf(ancestors []ancestor) (parents []policy.Parent, repeated bool) {
	index := map[declaration]int{}
	for _, a := range ancestors[:len(ancestors)-1] {
		i, seen := index[a.declaration()]
		if seen {
			parents[i].Waivers, repeated = append(parents[i].Waivers, a.own.Waivers...), true
			continue
		}
		parent := policy.Parent{Name: a.own.Name, Declared: a.own.Origin.Position, Via: a.via, Waivers: slices.Clip(a.own.Waivers)}
		if a.doc.path == "" {
			parent.Name = a.doc.name
		}
		index[a.declaration()], parents = len(parents), append(parents, parent)
	}
	return parents, repeated
}

// dropRepeats keeps one copy of each entry that a parent has with several sets of values.
func (l *loader) dropRepeats(p *policy.Policy) {
	p.Paths, p.Env.Pass = distinct(p.Paths), distinct(p.Env.Pass)
	p.Network = policy.Network{Deny: distinct(p.Network.Deny), Listen: distinct(p.Network.Listen), Sockets: distinct(p.Network.Sockets)}
	p.Syscalls = policy.Syscalls{Allow: distinct(p.Syscalls.Allow), Deny: distinct(p.Syscalls.Deny)}
	if p.Input != nil {
		p.Input.Reject = distinct(p.Input.Reject)
	}
	for i := range p.Parents {
		p.Parents[i].Waivers = distinct(p.Parents[i].Waivers)
	}
	p.Egress = distinctBlocks(l, p, "egress", p.Egress, func(e policy.Egress) declaration { return declaration{e.Origin.Position, e.Name} })
	p.Secrets = distinctBlocks(l, p, "secret", p.Secrets, func(s policy.Secret) declaration { return declaration{s.Origin.Position, s.Name} })
	p.Pools = distinctBlocks(l, p, "pool", p.Pools, func(pool policy.Pool) declaration { return declaration{pool.Origin.Position, pool.Name} })
	p.Tests = joinTests(p.Tests)
}

func distinct[T comparable](list []T) []T {
	seen := make(map[T]bool, len(list))
	var kept []T
	for _, entry := range list {
		if !seen[entry] {
			seen[entry], kept = true, append(kept, entry)
		}
	}
	return kept
}

// distinctBlocks keeps the first copy of each named block, and reports one whose copies differ.
func distinctBlocks[T any](l *loader, p *policy.Policy, kind string, blocks []T, identify func(T) declaration) []T {
	index := map[declaration]int{}
	var kept []T
	for _, block := range blocks {
		id := identify(block)
		if i, seen := index[id]; !seen {
			index[id], kept = len(kept), append(kept, block)
		} else if !reflect.DeepEqual(kept[i], block) {
			l.Errorf(id.at, `policy %q inherits %s %q twice, with different values; make its name depend on them, as in dynamic %[2]q { labels = [var.NAME] ... }`,
				p.Name, kind, id.name)
		}
	}
	return kept
}

// joinTests joins the copies of each test into one that has all of their claims.
func joinTests(tests []policy.Test) []policy.Test {
	index := map[declaration]int{}
	var kept []policy.Test
	for _, test := range tests {
		id := declaration{test.Origin.Position, test.From + "/" + test.Name}
		if i, seen := index[id]; seen {
			kept[i].Claims = append(kept[i].Claims, test.Claims...)
		} else {
			test.Claims = slices.Clip(test.Claims)
			index[id], kept = len(kept), append(kept, test)
		}
	}
	for i := range kept {
		if len(kept[i].Claims) > 0 {
			kept[i].Claims = distinct(kept[i].Claims)
		}
	}
	return kept
}
