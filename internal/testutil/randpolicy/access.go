package randpolicy

import (
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/policy"
)

// Paths lists every path of up to depth components beneath the roots. The component x
// appears in no rule.
func (u Universe) Paths(depth int) []policy.Path {
	level := slices.Compact(slices.Sorted(slices.Values(u.Roots)))
	var paths []policy.Path
	for range depth + 1 {
		var next []string
		for _, dir := range level {
			paths = append(paths, must(policy.ParsePath(dir+".")))
			for _, name := range append(slices.Clip(u.Names), "x") {
				next = append(next, dir+name+"/")
			}
		}
		level = next
	}
	return paths
}

// Accesses lists every access of the universe, with paths of up to depth names.
func (u Universe) Accesses(depth int) []policy.Access {
	all := []policy.Access{{Verb: policy.Spawn}}
	for _, path := range u.Paths(depth) {
		for _, verb := range []policy.Verb{policy.Read, policy.Write, policy.Delete, policy.Exec, policy.ConnectUnix} {
			all = append(all, policy.Access{Verb: verb, Path: path})
		}
	}
	for _, text := range u.Hosts {
		host := must(policy.ParseHost(text))
		for _, secret := range u.Secrets {
			all = append(all, policy.Access{Verb: policy.SendSecret, Name: secret, Host: host})
		}
		for _, port := range u.Ports {
			all = append(all, policy.Access{Verb: policy.Connect, Host: host, Port: port})
			for _, method := range append(slices.Clip(u.Methods), "PUT") {
				for _, path := range u.URLPaths {
					all = append(all, policy.Access{Verb: policy.Request, Method: method, TLS: port != 80, Host: host, Port: port, URLPath: path})
				}
			}
		}
	}
	for _, port := range u.Ports {
		all = append(all, policy.Access{Verb: policy.Listen, Port: 20000 + port%10000})
	}
	for _, name := range slices.Concat(u.Variables, u.Secrets) {
		all = append(all, policy.Access{Verb: policy.ReadEnv, Name: strings.ReplaceAll(name, "*", "X")})
	}
	for _, name := range u.Syscalls {
		all = append(all, policy.Access{Verb: policy.Syscall, Name: name})
	}
	return all
}

// Access draws one of [Universe.Accesses], each verb as often as any other.
func (u Universe) Access(depth int) *rapid.Generator[policy.Access] {
	var byVerb [][]policy.Access
	for _, a := range u.Accesses(depth) {
		i := slices.IndexFunc(byVerb, func(list []policy.Access) bool { return list[0].Verb == a.Verb })
		if i < 0 {
			i, byVerb = len(byVerb), append(byVerb, nil)
		}
		byVerb[i] = append(byVerb[i], a)
	}
	return rapid.Custom(func(t *rapid.T) policy.Access { return pick(t, pick(t, byVerb)) })
}
