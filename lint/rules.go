package lint

// Rule describes one check.
type Rule struct {
	Name     string
	Severity Severity
	// Summary says when the rule fires, and Why what a hostile workload gains by it.
	Summary, Why string
	// Fix is the general fix. A finding may have a closer one.
	Fix string
}

type rule struct {
	Rule
	family family
	check  func(*reach) []fault
}

// family groups the rules that describe one harm in several degrees, so that one
// entry of a policy gets one finding among them.
type family uint8

const (
	alone family = iota
	reading
	writing
	running
	reachingHost
	passing
	beingIdle
)

// rules lists the checks in the order that they run: the worst first, the broader
// of two in one family first, and last the one that looks at what the rest left.
func rules() []*rule {
	return []*rule{
		&secretExfiltration, &broadWrite, &kernelInterfaceWrite, &rawDevice, &hostExecutedWrite,
		&containerSocket, &hostControlSocket, &metadataEndpoint, &boundaryExceeded,

		&secretRead, &credentialAgent, &envInheritAll, &inlineSecret, &hostCommand,
		&unrestrictedEgress, &publicSuffixWildcard, &egressFilterBypass,
		&kernelAttackSurface, &crossSandboxFlow, &accessWidened,

		&ciConfigWrite, &policyWrite, &broadRead, &secretEnv, &execLauncher,
		&downloadAndExecute, &writeAndExecute, &multiTenantHost, &privateNetwork, &hostLoopback,
		&processInspection, &unboundedQuota, &deadRule,

		&plaintextEgress, &shadowedRule, &unusedCapability, &unusedDeclaration, &ineffectiveQuota,
		&staleWaiver,
	}
}

// Rules describes every check, the worst first.
func Rules() []Rule {
	var all []Rule
	for _, rule := range rules() {
		all = append(all, rule.Rule)
	}
	return all
}
