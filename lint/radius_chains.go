package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

func (r *radiusBuilder) chain(area Area, text string, witness policy.Access) {
	r.Chains = append(r.Chains, Statement{area, text, witness})
}

// hostTakeovers returns the accesses that let the workload escape the sandbox during the run.
func (r *radiusBuilder) hostTakeovers() []violation {
	return slices.Concat(checkContainerSocket(r.analysis), checkHostControlSocket(r.analysis), checkKernelInterfaceWrite(r.analysis), checkRawDevice(r.analysis))
}

func (r *radiusBuilder) chains() {
	if takeovers := r.hostTakeovers(); len(takeovers) > 0 {
		r.chain(Kernel, "take over the host through "+takeovers[0].entry+", and then do anything", takeovers[0].witness)
		r.clearDenials("a workload that controls the host can bypass them all")
	}
	channels := r.outboundChannels()
	stores := r.scan(&credentialStores, policy.Read)
	if readable := r.grantsWith(policy.MayRead); len(channels) > 0 && len(stores.exposures) > 0 {
		r.chain(Secrets, "read "+joinAnd(stores.descriptions(), 2)+", and send them to "+joinAnd(channels, 2), stores.exposures[0].witness)
	} else if len(channels) > 0 && len(readable) > 0 {
		named := 1
		if len(readable) > 1 && !readable[1].Origin.FromPreset() {
			named = 2
		}
		r.chain(Network, "read "+joinAnd(r.pathNames(readable), named)+", and send that to "+joinAnd(channels, 2), r.witness(policy.Read, readable[0]))
	}
	if autorun := r.scan(&hostExecutedPaths, policy.Write); len(autorun.exposures) > 0 {
		r.chain(Files, "plant code in "+joinAnd(autorun.descriptions(), 2)+", which the host later runs outside the sandbox", autorun.exposures[0].witness)
	} else if scripts := r.scan(&buildFiles, policy.Write); len(scripts.exposures) > 0 {
		r.chain(Files, "change "+joinAnd(scripts.descriptions(), 2)+", which someone may later run outside the sandbox", scripts.exposures[0].witness)
	}
	if sources := r.downloadSources(); len(sources) > 0 && r.runsOwnCode() {
		r.chain(Programs, "download code from "+joinAnd(sources, 2)+", and run it", policy.Access{})
	}
}
