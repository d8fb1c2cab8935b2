// Package randpolicy generates random policies, and accesses to try on them. Both come
// from one small universe of names, so that rules often nest, overlap and conflict.
package randpolicy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/policy"
)

// Universe has the values that policies and accesses are made of.
type Universe struct {
	// Roots are where paths start, each with a final slash; Names follow them.
	Roots, Names []string
	// Globs can replace a name in the entries that restrict grants.
	Globs []string
	// Guards are the kinds of those entries, besides deny and protect.
	Guards   []policy.PathKind
	Programs []string
	// HostPatterns go in rules, and Hosts in accesses.
	HostPatterns, Hosts []string
	// PortRanges go in rules, and Ports in accesses.
	PortRanges []policy.PortRange
	Ports      []uint16
	Protocols  []policy.Protocol
	Methods    []policy.Method
	// URLPatterns go in rules, and URLPaths in accesses.
	URLPatterns []policy.URLPattern
	URLPaths    []string
	// Variables may contain a *, which accesses fill in.
	Variables, Syscalls, Secrets []string
	// Approve lets rules require approval, NoSystem lets a policy drop the system base, and Undo lets it
	// have undo and a disk quota.
	Approve, NoSystem, Undo bool
}

// Default is a universe for tests of decisions. A test that runs real sandboxes
// replaces the parts that name the machine or the network.
func Default() Universe {
	return Universe{
		Roots:    []string{"./", "./", "./", "~/", "/", "/tmp/", "/usr/bin/", "/home/user/"},
		Names:    []string{"a", "b", "ab"},
		Globs:    []string{"*", "**", "a*", "*b"},
		Guards:   []policy.PathKind{policy.PathBlank, policy.PathExcept, policy.PathApprove, policy.PathGit},
		Programs: []string{"a", "ab", "./a/b", "/usr/bin/b"},
		HostPatterns: []string{
			"a.example.com", "a.example.com", "*.example.com", "*.a.example.com", "example.com", "*", "localhost",
			"203.0.113.0/24", "203.0.113.0/25", "203.0.113.7", "10.0.0.0/8", "8.0.0.0/6", "169.254.169.254", "2000::/3",
		},
		Hosts: []string{
			"a.example.com", "b.example.com", "x.a.example.com", "example.com", "example.org", "localhost",
			"203.0.113.7", "203.0.113.8", "203.0.113.200", "10.1.2.3", "9.9.9.9", "192.168.0.1", "198.51.100.1",
			"169.254.169.254", "2001:db8::1", "2002:cb00:7107::", "64:ff9b::a01:203",
		},
		PortRanges:  []policy.PortRange{{First: 443, Last: 443}, {First: 443, Last: 443}, {First: 80, Last: 80}, {First: 400, Last: 500}, {First: 443, Last: 8000}},
		Ports:       []uint16{80, 400, 443, 444, 8000},
		Protocols:   []policy.Protocol{policy.HTTP, policy.HTTP, policy.HTTP, policy.TCP, policy.Postgres},
		Methods:     []policy.Method{"GET", "HEAD", "POST"},
		URLPatterns: []policy.URLPattern{"/a", "/a/b", "/*", "/a*", "/*b", "/a/*", "/*/b", "/a/**", "/**/b", "/*/*/**", "/**"},
		URLPaths:    []string{"/", "/a", "/b", "/ab", "/ax", "/xb", "/axb", "/x", "/a/", "/a/b", "/a/x", "/x/b", "/x/x", "/a/x/b", "/a/x/x", "/x/x/b", "/x/x/x", "/a%2Fb", "/x/../a"},
		Variables:   []string{"A", "AB", "A*", "*B", "*", "LANG"},
		Syscalls:    []string{"ptrace", "bpf", "chmod", "fchmodat"},
		Secrets:     []string{"AB", "KEY"},
		Approve:     true, NoSystem: true, Undo: true,
	}
}

// Policy draws a policy whose grants have their capabilities.
func (u Universe) Policy() *rapid.Generator[*policy.Policy] {
	return rapid.Custom(func(t *rapid.T) *policy.Policy {
		p := &policy.Policy{Name: "random", Isolation: policy.Process}
		for range pick(t, []int{6, 4, 9, 14, 2, 0}) {
			u.add(t, p)
		}
		return u.complete(p)
	})
}

// Edit draws a policy that differs from p in a few entries. It does not modify p.
func (u Universe) Edit(p *policy.Policy) *rapid.Generator[*policy.Policy] {
	return rapid.Custom(func(t *rapid.T) *policy.Policy {
		edited := Clone(p)
		for range pick(t, []int{1, 1, 2, 3}) {
			if rapid.Bool().Draw(t, "remove") {
				remove(t, edited)
			} else {
				u.add(t, edited)
			}
		}
		return u.complete(edited)
	})
}

// pick spreads rapid's draws, which favour small numbers, evenly over the list.
func pick[T any](t *rapid.T, from []T) T {
	return from[rapid.Uint32().Draw(t, "pick")*2654435761>>8%uint32(len(from))]
}

func when[T any](condition bool, items ...T) []T {
	if !condition {
		return nil
	}
	return items
}

func some[T comparable](t *rapid.T, from []T) []T {
	return slices.Compact([]T{pick(t, from), pick(t, from)}[:pick(t, []int{1, 1, 2})])
}

func oneIn(t *rapid.T, n int) bool { return pick(t, append(make([]bool, n-1), true)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (u Universe) path(t *rapid.T, names []string, least, most int) policy.Path {
	rest := rapid.SliceOfN(rapid.SampledFrom(names), least, most).Draw(t, "names")
	return must(policy.ParsePath(pick(t, u.Roots) + strings.Join(rest, "/")))
}

func (u Universe) guard(t *rapid.T) policy.Path {
	names := slices.Concat(u.Names, u.Globs)
	if oneIn(t, 3) {
		return must(policy.ParsePath("**/" + strings.Join(some(t, names), "/")))
	}
	return u.path(t, names, 1, 3)
}

func (u Universe) hostRule(t *rapid.T) policy.HostRule {
	return policy.HostRule{Pattern: must(policy.ParseHostPattern(pick(t, u.HostPatterns)))}
}

// add adds one entry, of a kind that the universe has values for.
func (u Universe) add(t *rapid.T, p *policy.Policy) {
	grants := []policy.PathKind{policy.PathRead, policy.PathWrite, policy.PathWrite, policy.PathExecute, policy.PathScratch, policy.PathState}
	kinds := slices.Concat(
		when(u.Roots != nil, "grant", "guard", "grant", "guard", "grant", "guard", "socket"),
		when(u.HostPatterns != nil, "egress", "egress", "egress", "block"),
		when(u.Programs != nil, "program", "program"),
		when(u.Secrets != nil && len(p.Egress) > 0, "secret"),
		when(u.Variables != nil, "pass", "set"),
		when(u.Syscalls != nil, "syscall"),
		when(u.Ports != nil, "listen"),
		when(u.NoSystem, "system"),
		when(u.Undo, "undo"),
		when(true, "capability"))
	switch pick(t, kinds) {
	case "grant":
		p.Paths = append(p.Paths, policy.PathRule{Kind: pick(t, grants), Path: u.path(t, u.Names, 0, 2)})
	case "guard":
		u.addGuard(t, p)
	case "undo":
		if rapid.Bool().Draw(t, "quota") {
			p.Quotas = map[policy.QuotaName]policy.Limit{policy.QuotaDisk: {Value: 1 << 30, Text: "1GiB"}}
		} else {
			p.Undo = &policy.Undo{Keep: pick(t, []time.Duration{time.Hour, 24 * time.Hour}), Size: pick(t, []int64{1 << 20, 1 << 30})}
		}
	case "socket":
		p.Network.Sockets = append(p.Network.Sockets, policy.SocketRule{Path: u.path(t, u.Names, 1, 2)})
	case "egress":
		u.addEgress(t, p)
	case "block":
		p.Network.Deny = append(p.Network.Deny, u.hostRule(t))
	case "listen":
		p.Network.Listen = append(p.Network.Listen, policy.ListenRule{Port: 20000 + pick(t, u.Ports)%10000})
	case "capability":
		grant(p, pick(t, []policy.Capability{policy.FileDelete, policy.NetworkWrite, policy.SpawnProcess, policy.DatabaseWrite}))
	case "program":
		p.Programs = append([]policy.Program{}, p.Programs...)
		if !oneIn(t, 6) {
			p.Programs = append(p.Programs, policy.Program{Name: pick(t, u.Programs)})
		}
	case "secret":
		name := pick(t, u.Secrets)
		p.Secrets = slices.DeleteFunc(p.Secrets, func(s policy.Secret) bool { return s.Name == name })
		p.Secrets = append(p.Secrets, policy.Secret{Name: name, Env: name, Egress: []string{pick(t, p.Egress).Name}})
	case "pass":
		p.Env.Pass = append(p.Env.Pass, policy.EnvPattern{Pattern: pick(t, u.Variables)})
	case "set":
		name := strings.ReplaceAll(pick(t, u.Variables), "*", "X")
		if !slices.ContainsFunc(p.Env.Set, func(v policy.EnvValue) bool { return v.Name == name }) {
			p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: name, Value: "1"})
		}
	case "syscall":
		list := pick(t, []*[]policy.SyscallRule{&p.Syscalls.Allow, &p.Syscalls.Deny})
		name := pick(t, u.Syscalls)
		if list == &p.Syscalls.Deny && name[0] != '@' {
			name = pick(t, []string{"", "", "="}) + name
		}
		*list = append(*list, policy.SyscallRule{Name: name})
	case "system":
		p.NoSystem = !p.NoSystem
	}
}

func (u Universe) addGuard(t *rapid.T, p *policy.Policy) {
	rule := policy.PathRule{Kind: pick(t, []policy.PathKind{policy.PathDeny, policy.PathProtect})}
	if u.Guards != nil && rapid.Bool().Draw(t, "other kind") {
		rule.Kind = pick(t, u.Guards)
	}
	if rule.Kind == policy.PathGit {
		rule.Path = u.path(t, slices.DeleteFunc(slices.Clone(u.Names), func(name string) bool { return name == ".git" }), 0, 1)
	} else {
		rule.Path = u.guard(t)
	}
	if slices.Contains(u.Guards, policy.PathExcept) && oneIn(t, 4) {
		// The entry is a parent's.
		rule.Scope = 1
	}
	p.Paths = append(p.Paths, rule)
}

func (u Universe) addEgress(t *rapid.T, p *policy.Policy) {
	rule := policy.Egress{
		Name: "e", Protocol: pick(t, u.Protocols), Hosts: []policy.HostRule{u.hostRule(t)}, Ports: some(t, u.PortRanges),
		Private: oneIn(t, 4), Approve: u.Approve && oneIn(t, 3),
	}
	for n := 0; slices.ContainsFunc(p.Egress, func(e policy.Egress) bool { return e.Name == rule.Name }); n++ {
		rule.Name = fmt.Sprint("e", n)
	}
	if oneIn(t, 3) {
		rule.Hosts = append(rule.Hosts, u.hostRule(t))
	}
	if rule.Protocol == policy.HTTP && u.Methods != nil && oneIn(t, 2) {
		rule.Methods = some(t, u.Methods)
	}
	if rule.Protocol == policy.HTTP && u.URLPatterns != nil && oneIn(t, 2) {
		rule.Paths = some(t, u.URLPatterns)
	}
	// Two protocols on one host and port are an error.
	for _, other := range p.Egress {
		for _, ports := range rule.Ports {
			if other.Protocol != rule.Protocol && slices.ContainsFunc(other.Ports, func(r policy.PortRange) bool { return r.First <= ports.Last && ports.First <= r.Last }) {
				return
			}
		}
	}
	p.Egress = append(p.Egress, rule)
}
