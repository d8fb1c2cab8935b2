package lint

// Rule describes one check.
type Rule struct {
	Name string
	// Severity is the lowest that a finding of the rule has.
	Severity Severity
	// Summary states the condition that the rule reports, and Why explains the risk.
	Summary, Why string
	// Fix is the general advice. A finding may have a more specific one.
	Fix string
}

type rule struct {
	Rule
	family family
	check  func(*analysis) []violation
}

// family groups rules that describe the same harm in different degrees. A policy entry gets at most
// one finding from each family.
type family uint8

const (
	noFamily family = iota
	readFamily
	writeFamily
	executeFamily
	egressFamily
	envFamily
	redundantFamily
)

// rules returns the checks in the order in which they run: the most severe first, and within a
// family the broader rule first. stale-waiver is last, because it needs to know which waivers the
// other rules used.
func rules() []*rule {
	return []*rule{
		&secretExfiltration, &broadWrite, &kernelInterfaceWrite, &rawDevice, &hostExecutedWrite,
		&containerSocket, &hostControlSocket, &metadataEndpoint, &boundaryExceeded,

		&secretRead, &credentialAgent, &envInheritAll, &inlineSecret, &hostCommand,
		&unrestrictedEgress, &publicSuffixWildcard, &egressFilterBypass,
		&dataExfiltration, &secretDestination, &daemonSocket, &uncheckedCertificates,
		&sensitiveResource, &kernelAttackSurface, &crossSandboxFlow, &accessWidened,

		&ciConfigWrite, &policyWrite, &broadRead, &secretEnv, &execLauncher,
		&downloadAndExecute, &writeAndExecute, &multiTenantHost, &privateNetwork, &hostLoopback,
		&instructionWrite, &rawTunnel, &processInspection, &unboundedQuota, &deadRule,

		&plaintextEgress, &shadowedRule, &unusedCapability, &unusedDeclaration, &ineffectiveQuota,
		&staleWaiver,
	}
}

// Rules describes every check, the most severe first.
func Rules() []Rule {
	var all []Rule
	for _, rule := range rules() {
		all = append(all, rule.Rule)
	}
	return all
}
