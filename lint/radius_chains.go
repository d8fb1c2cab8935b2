package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// rankedChain is a statement of [Radius.Chains], with the severity that orders it.
type rankedChain struct {
	severity Severity
	Statement
}

func (r *radiusBuilder) chain(severity Severity, area Area, text string, witness policy.Access) {
	r.ranked = append(r.ranked, rankedChain{severity, Statement{area, text, witness}})
}

// hostTakeovers returns the accesses that let the workload escape the sandbox during the run.
func (r *radiusBuilder) hostTakeovers() []violation {
	return slices.Concat(checkContainerSocket(r.analysis), checkHostControlSocket(r.analysis), checkKernelInterfaceWrite(r.analysis), checkRawDevice(r.analysis))
}

// chains adds the "at worst" statements. Among those of one severity, the one that is added first is the worst.
func (r *radiusBuilder) chains(findings []Finding) {
	if takeovers := r.hostTakeovers(); len(takeovers) > 0 {
		r.chain(Critical, Kernel, "take over the host through "+takeovers[0].entry+", and then do anything", takeovers[0].witness)
		r.clearDenials("a workload that controls the host can bypass them all")
	}
	r.leakChains()
	r.misuseChains()
	r.codeChains()
	r.findingChains(findings)
	slices.SortStableFunc(r.ranked, func(a, b rankedChain) int { return int(b.severity) - int(a.severity) })
	for _, chain := range r.ranked {
		r.Chains = append(r.Chains, chain.Statement)
	}
}

// leakChains describes the credentials and data that can leave the sandbox. A workload without any
// channel can still print a credential, into a log for example.
func (r *radiusBuilder) leakChains() {
	channels := r.outboundChannels()
	leak := func(severity Severity, area Area, what, pronoun string, witness policy.Access) {
		if len(channels) > 0 {
			r.chain(severity, area, "read "+what+", and send "+pronoun+" to "+r.joinAnd(channels, 2), witness)
		} else {
			r.chain(severity-1, area, "read "+what+", and print "+pronoun, witness)
		}
	}
	stores := r.scan(&credentialStores, policy.Read)
	if len(stores.exposures) > 0 {
		leak(Critical, Secrets, r.joinAnd(stores.descriptions(), 2), "them", stores.exposures[0].witness)
	}
	if all := envInheritAll.check(r.analysis); len(all) > 0 {
		leak(High, Secrets, "every credential in the caller's environment", "them", all[0].witness)
	} else if passed := secretEnv.check(r.analysis); len(passed) > 0 {
		names := distinct(passed, func(v violation) string { return v.witness.Name })
		leak(High, Secrets, "the credentials in "+r.joinAnd(names, 2), "them", passed[0].witness)
	}
	if names := r.inlineVariables(); len(names) > 0 {
		leak(High, Secrets, "the credentials that the policy sets in "+r.joinAnd(names, 2), "them", policy.Access{})
	}
	if sent := secretDestination.check(r.analysis); len(sent) > 0 {
		names := distinct(sent, func(v violation) string { return v.witness.Name })
		patterns := map[policy.Host]string{}
		for _, h := range r.egressHosts {
			patterns[h.host] = h.String()
		}
		hosts := distinct(sent, func(v violation) string { return patterns[v.witness.Host] })
		r.chain(High, Secrets, "make the egress proxy send the real value of "+r.joinAnd(names, 2)+" to "+r.joinAnd(hosts, 2), sent[0].witness)
	}
	if len(channels) == 0 {
		return
	}
	if data := r.scan(&sensitiveData, policy.Read); len(data.exposures) > 0 && len(dataExfiltration.check(r.analysis)) > 0 {
		leak(High, Files, r.joinAnd(data.descriptions(), 2), "that", data.exposures[0].witness)
	}
	if readable := r.grantsWith(policy.MayRead); len(stores.exposures) == 0 && len(readable) > 0 {
		named := 1
		if len(readable) > 1 && !readable[1].Origin.FromPreset() {
			named = 2
		}
		leak(Medium, Network, r.joinAnd(r.pathNames(readable), named), "that", r.witness(policy.Read, readable[0]))
	}
}

// inlineVariables names the env.set entries that contain a credential.
func (r *radiusBuilder) inlineVariables() []string {
	redactor := newRedactor(r.inlineSecrets())
	return distinct(r.policy.Env.Set, func(set policy.EnvValue) string {
		if redactor.redact(set.Value) == set.Value {
			return ""
		}
		return set.Name
	})
}

// misuseChains describes the authority of the host that the workload can use without reading a credential's file.
func (r *radiusBuilder) misuseChains() {
	if metadata := metadataEndpoint.check(r.analysis); len(metadata) > 0 {
		r.chain(Critical, Secrets, "get the machine's cloud credentials from the metadata service", metadata[0].witness)
	}
	if agents := r.scan(&agentSockets, policy.ConnectUnix); len(agents.exposures) > 0 {
		r.chain(High, Secrets, "use the keys in "+r.joinAnd(agents.descriptions(), 2), agents.exposures[0].witness)
	}
	if daemons := r.scan(&daemonSockets, policy.ConnectUnix); len(daemons.exposures) > 0 {
		r.chain(High, Network, "control "+r.joinAnd(daemons.descriptions(), 2)+" on the host", daemons.exposures[0].witness)
	}
}

// findingChains describes the harms that only a rule's findings show.
func (r *radiusBuilder) findingChains(findings []Finding) {
	for _, harm := range []struct {
		rule *rule
		area Area
		text string
	}{
		{&sensitiveResource, Files, "reach a host or change a path that the configuration calls sensitive"},
		{&crossSandboxFlow, Files, "change code that a more privileged policy runs"},
		{&kernelAttackSurface, Kernel, "attack the kernel through interfaces that sandboxes usually close"},
	} {
		if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Rule == harm.rule.Name }); i >= 0 {
			// A finding without a witness leaves the statement without one.
			witness, _ := policy.ParseAccess(findings[i].Witness)
			if witness.Host != "" {
				harm.area = Network
			}
			r.chain(findings[i].Severity, harm.area, harm.text, witness)
		}
	}
}

func (r *radiusBuilder) codeChains() {
	if autorun := r.scan(&hostExecutedPaths, policy.Write); len(autorun.exposures) > 0 {
		r.chain(Critical, Files, "plant code in "+r.joinAnd(autorun.descriptions(), 2)+", which the host later runs outside the sandbox", autorun.exposures[0].witness)
	} else if scripts := r.scan(&buildFiles, policy.Write); len(scripts.exposures) > 0 {
		r.chain(Medium, Files, "change "+r.joinAnd(scripts.descriptions(), 2)+", which someone may later run outside the sandbox", scripts.exposures[0].witness)
	}
	if sources := r.downloadSources(); len(sources) > 0 && r.runsOwnCode() {
		r.chain(Medium, Programs, "download code from "+r.joinAnd(sources, 2)+", and run it", policy.Access{})
	}
}
