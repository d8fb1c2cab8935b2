package lint

import (
	"slices"
	"strconv"

	"github.com/sbxc/sbxc/policy"
)

func (r *radiusBuilder) flows() {
	stores := r.scan(&credentialStores, policy.Read)
	var secrets, reads, writes, hosts []Flow
	for _, e := range stores.exposures {
		secrets = append(secrets, Flow{Secrets, r.joinAnd(e.descriptions, 2), "readable", max(High, r.worstSeverity[e.origin])})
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

// worstFlows sorts flows by the severity of their findings, and removes those that repeat.
func worstFlows(flows []Flow) []Flow {
	slices.SortStableFunc(flows, func(a, b Flow) int { return int(b.Severity) - int(a.Severity) })
	seen := map[Flow]bool{}
	return slices.DeleteFunc(flows, func(flow Flow) bool {
		flow.Severity = None
		repeated := seen[flow]
		seen[flow] = true
		return repeated
	})
}
