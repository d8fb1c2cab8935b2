package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var secretEnv = rule{
	Rule: Rule{
		Name:     "secret-env",
		Severity: Medium,
		Summary:  "Passes a credential in the clear.",
		Why:      "The workload can read the value, and send it to any granted host or print it.",
		Fix:      "Use a secret block: the workload gets a placeholder, and the gate adds the value for the hosts that you name.",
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
			if matched, _ := path.Match(pattern, name); matched && a.allows(envAccess(name)) {
				return name
			}
		}
	}
	if name := strings.ReplaceAll(pattern, "*", "MY"); isCredentialName(name) && a.allows(envAccess(name)) {
		return name
	}
	return ""
}

func checkSecretEnv(a *analysis) []violation {
	var violations []violation
	for _, pass := range a.policy.Env.Pass {
		if name := a.passedCredential(pass.Pattern); name != "" {
			c := passCause(pass)
			violations = append(violations, violation{cause: c, witness: envAccess(name), message: c.entry + " lets the workload read " + name})
		}
	}
	return violations
}
