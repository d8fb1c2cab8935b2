package lint

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/base/wildcard"
	"github.com/sbxc/sbxc/policy"
)

var secretEnv = rule{
	Rule: Rule{
		Name:     "secret-env",
		Severity: Medium,
		Summary:  "The policy passes a credential as a plain environment variable.",
		Why:      "The workload can read the value, and print it or send it to any granted host.",
		Fix:      "Use a secret block. The workload gets a placeholder, and the egress proxy substitutes the value only for the hosts that you name.",
	},
	family: envFamily,
	check:  checkSecretEnv,
}

func envAccess(name string) policy.Access { return policy.Access{Verb: policy.ReadEnv, Name: name} }

func isCredentialName(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains(credentialVariables, name) ||
		slices.ContainsFunc(credentialWords, func(word string) bool { return strings.HasSuffix(name, word) })
}

// passedCredential returns the name of a credential variable that an env.pass pattern passes, or
// "".
func (a *analysis) passedCredential(pattern string) string {
	if strings.Contains(pattern, "*") {
		for _, name := range credentialVariables {
			if wildcard.Match(pattern, name) && a.allows(envAccess(name)) {
				return name
			}
		}
	}
	if name := strings.ReplaceAll(pattern, "*", "MY"); isCredentialName(name) && a.allows(envAccess(name)) {
		return name
	}
	for _, name := range otherCredentials() {
		if wildcard.Match(pattern, name) && a.allows(envAccess(name)) {
			return name
		}
	}
	if name := strings.ReplaceAll(pattern, "*", "MY"); matchesAny(otherCredentialNames, strings.ToUpper(name)) && a.allows(envAccess(name)) {
		return name
	}
	return a.passedSensitive(pattern)
}

var otherCredentials = sync.OnceValue(func() []string {
	return slices.Concat(otherCredentialVariables, slices.Sorted(maps.Keys(serviceDomains())))
})

func checkSecretEnv(a *analysis) []violation {
	var violations []violation
	channels := a.outboundChannels()
	destinations := sync.OnceValue(func() string { return a.joinDestinations(channels) })
	for _, pass := range a.policy.Env.Pass {
		if name := a.passedCredential(pass.Pattern); name != "" {
			c := passCause(pass)
			v := violation{cause: c, witness: envAccess(name), message: c.entry + " lets the workload read " + name}
			if a.passedSensitive(pass.Pattern) != "" {
				v.severity = High
			}
			if len(channels) > 0 {
				v.severity, v.message = High, v.message+", which can be sent to "+destinations()
			}
			violations = append(violations, v)
		}
	}
	return violations
}
