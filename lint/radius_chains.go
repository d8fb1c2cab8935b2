package lint

import (
	"slices"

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
		named := 1
		if len(readable) > 1 && !readable[1].Origin.FromPreset() {
			named = 2
		}
		s.chain(Network, "read "+some(s.pathNames(readable), named)+", and send that to "+some(exits, 2), s.witness(policy.Read, readable[0]))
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
