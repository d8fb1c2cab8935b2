package lint

import (
	"slices"
	"strconv"

	"github.com/sbxc/sbxc/policy"
)

// maxFlows is the most flows of one area that are listed as sources, or as sinks.
const maxFlows = 4

func (r *radiusBuilder) flows() {
	stores := r.scan(&credentialStores, policy.Read)
	var secrets, reads, writes, hosts []Flow
	for _, e := range stores.exposures {
		secrets = append(secrets, Flow{Secrets, joinAnd(e.descriptions, 2), "readable", max(High, r.worstSeverity[e.origin])})
	}
	for _, pass := range r.policy.Env.Pass {
		name := pass.Pattern
		if passesAll(pass) {
			name = "every variable"
		}
		secrets = append(secrets, Flow{Secrets, name, "from the environment", r.worstSeverity[pass.Origin]})
	}
	for _, secret := range r.policy.Secrets {
		secrets = append(secrets, Flow{Secrets, secret.Name, "placeholder only", r.worstSeverity[secret.Origin]})
	}
	for _, g := range r.grantsWith(policy.MayWrite) {
		writes = append(writes, Flow{Files, g.name(), "write", r.worstSeverity[g.Origin]})
		reads = append(reads, Flow{Files, g.name(), "read", None})
	}
	for _, g := range r.grantsWith(policy.MayRead) {
		if !r.hasRight(g.abs, policy.MayWrite) {
			reads = append(reads, Flow{Files, g.name(), "read", r.worstSeverity[g.Origin]})
		}
	}
	for _, h := range r.egressHosts {
		hosts = append(hosts, Flow{Network, h.String(), r.trafficSummary(h.rule), r.worstSeverity[h.Origin]})
	}
	for _, g := range r.grantsWith(policy.MayConnect) {
		hosts = append(hosts, Flow{Network, string(g.Path), "host socket", r.worstSeverity[g.Origin]})
	}
	for _, listen := range r.policy.Network.Listen {
		hosts = append(hosts, Flow{Network, "port " + strconv.Itoa(int(listen.Port)), "served on loopback", None})
	}
	r.Sources = slices.Concat(worstFlows(secrets), worstFlows(reads), []Flow{{Programs, "standard input", "and arguments", None}})
	r.Sinks = slices.Concat(worstFlows(hosts), worstFlows(writes), []Flow{{Programs, "standard output", "and the exit status", None}})
}

// worstFlows keeps the flows with the most severe findings, and replaces the rest with a count.
func worstFlows(flows []Flow) []Flow {
	slices.SortStableFunc(flows, func(a, b Flow) int { return int(b.Severity) - int(a.Severity) })
	var kept []Flow
	for i, flow := range flows {
		if len(kept) == maxFlows-1 && len(flows)-i > 1 {
			return append(kept, Flow{flow.Area, strconv.Itoa(len(flows)-i) + " more", string(flow.Area), flow.Severity})
		}
		if flow.Name = shorten(flow.Name); !slices.ContainsFunc(kept, func(k Flow) bool { return k.Name == flow.Name && k.Detail == flow.Detail }) {
			kept = append(kept, flow)
		}
	}
	return kept
}
