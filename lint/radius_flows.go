package lint

import (
	"slices"
	"strconv"

	"github.com/sbxc/sbxc/policy"
)

// shownFlows is how many flows of one area are named on each side.
const shownFlows = 4

func (s *sketch) flows() {
	stores := s.survey(&credentialStores, policy.Read)
	var secrets, reads, writes, hosts []Flow
	for _, e := range stores.exposures {
		secrets = append(secrets, Flow{Secrets, some(e.whats, 2), "in the clear", max(High, s.worst[e.origin])})
	}
	for _, pass := range s.policy.Env.Pass {
		name := pass.Pattern
		if passesAll(pass) {
			name = "every variable"
		}
		secrets = append(secrets, Flow{Secrets, name, "from the environment", s.worst[pass.Origin]})
	}
	for _, secret := range s.policy.Secrets {
		secrets = append(secrets, Flow{Secrets, secret.Name, "placeholder only", s.worst[secret.Origin]})
	}
	for _, g := range s.granting(policy.MayWrite) {
		writes = append(writes, Flow{Files, g.name(), "write", s.worst[g.Origin]})
		reads = append(reads, Flow{Files, g.name(), "read", None})
	}
	for _, g := range s.granting(policy.MayRead) {
		if !s.holds(g.abs, policy.MayWrite) {
			reads = append(reads, Flow{Files, g.name(), "read", s.worst[g.Origin]})
		}
	}
	for _, o := range s.outlets {
		hosts = append(hosts, Flow{Network, o.String(), s.manner(o.rule), s.worst[o.Origin]})
	}
	for _, g := range s.granting(policy.MayConnect) {
		hosts = append(hosts, Flow{Network, string(g.Path), "host socket", s.worst[g.Origin]})
	}
	for _, listen := range s.policy.Network.Listen {
		hosts = append(hosts, Flow{Network, "port " + strconv.Itoa(int(listen.Port)), "served on loopback", None})
	}
	s.Sources = slices.Concat(foremost(secrets), foremost(reads), []Flow{{Programs, "standard input", "and arguments", None}})
	s.Sinks = slices.Concat(foremost(hosts), foremost(writes), []Flow{{Programs, "standard output", "and the exit status", None}})
}

// foremost keeps the worst few flows, and counts the rest.
func foremost(flows []Flow) []Flow {
	slices.SortStableFunc(flows, func(a, b Flow) int { return int(b.Severity) - int(a.Severity) })
	var kept []Flow
	for i, flow := range flows {
		if len(kept) == shownFlows-1 && len(flows)-i > 1 {
			return append(kept, Flow{flow.Area, strconv.Itoa(len(flows)-i) + " more", string(flow.Area), flow.Severity})
		}
		if flow.Name = clip(flow.Name); !slices.ContainsFunc(kept, func(k Flow) bool { return k.Name == flow.Name && k.Detail == flow.Detail }) {
			kept = append(kept, flow)
		}
	}
	return kept
}
