package lint

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sbxc/sbxc/policy"
)

func (s *sketch) chain(area Area, text string, witness policy.Access) {
	s.Chains = append(s.Chains, Statement{area, text, witness})
}

// takeovers are the accesses that lead out of the sandbox during the run.
func (s *sketch) takeovers() []fault {
	return slices.Concat(checkContainerSocket(s.reach), checkHostControlSocket(s.reach), checkKernelInterfaceWrite(s.reach), checkRawDevice(s.reach))
}

func (s *sketch) chains() {
	if ways := s.takeovers(); len(ways) > 0 {
		s.chain(Kernel, "take over the host through "+ways[0].entry+", and then do anything", ways[0].witness)
		s.withdraw("no limit holds once it has the host")
	}
	exits := s.exits()
	stores := s.survey(&credentialStores, policy.Read)
	if readable := s.granting(policy.MayRead); len(exits) > 0 && len(stores.exposures) > 0 {
		s.chain(Secrets, "read "+some(stores.whats(), 2)+", and send them to "+some(exits, 2), stores.exposures[0].witness)
	} else if len(exits) > 0 && len(readable) > 0 {
		s.chain(Network, "read "+some(s.pathNames(readable), 1)+", and send that to "+some(exits, 2), s.witness(policy.Read, readable[0]))
	}
	if planted := s.survey(&hostExecuted, policy.Write); len(planted.exposures) > 0 {
		s.chain(Files, "plant code in "+some(planted.whats(), 2)+", which the host later runs with no sandbox", planted.exposures[0].witness)
	} else if scripts := s.survey(&buildFiles, policy.Write); len(scripts.exposures) > 0 {
		s.chain(Files, "change "+some(scripts.whats(), 2)+", which someone may later run with no sandbox", scripts.exposures[0].witness)
	}
	if sources := s.downloadSources(); len(sources) > 0 && s.runsOwnCode() {
		s.chain(Programs, "download code from "+some(sources, 2)+", and run it", policy.Access{})
	}
}

// shownFlows is how many flows of one area are named on each side.
const shownFlows = 4

func (s *sketch) flows() {
	stores := s.survey(&credentialStores, policy.Read)
	var secrets, reads, writes, hosts []Flow
	for _, e := range stores.exposures {
		secrets = append(secrets, Flow{Secrets, some(e.whats, 2), "in the clear", max(High, s.worst[e.origin])})
	}
	for _, pass := range s.policy.Env.Pass {
		secrets = append(secrets, Flow{Secrets, pass.Pattern, "environment", s.worst[pass.Origin]})
	}
	for _, secret := range s.policy.Secrets {
		secrets = append(secrets, Flow{Secrets, secret.Name, "placeholder only", s.worst[secret.Origin]})
	}
	for _, g := range s.granting(policy.MayRead) {
		if !g.Rights.Has(policy.MayWrite) {
			reads = append(reads, Flow{Files, string(g.Path), "read", s.worst[g.Origin]})
		}
	}
	for _, g := range s.granting(policy.MayWrite) {
		writes = append(writes, Flow{Files, string(g.Path), "write", s.worst[g.Origin]})
		reads = append(reads, Flow{Files, string(g.Path), "read", None})
	}
	// The workspace is what a reader looks for first.
	slices.SortStableFunc(reads, func(a, b Flow) int { return cmp.Compare(a.Name[0], b.Name[0]) })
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
