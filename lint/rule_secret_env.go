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
	family: passing,
	check:  checkSecretEnv,
}

func readEnv(name string) policy.Access { return policy.Access{Verb: policy.ReadEnv, Name: name} }

func namesCredential(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains(credentialVariables, name) ||
		slices.ContainsFunc(credentialWords, func(word string) bool { return strings.HasSuffix(name, word) })
}

// passedCredential finds the name of a credential that an entry of env.pass lets in.
func (r *reach) passedCredential(pattern string) string {
	if strings.Contains(pattern, "*") {
		for _, name := range credentialVariables {
			if matched, _ := path.Match(pattern, name); matched && r.allows(readEnv(name)) {
				return name
			}
		}
	}
	if name := strings.ReplaceAll(pattern, "*", "MY"); namesCredential(name) && r.allows(readEnv(name)) {
		return name
	}
	return ""
}

func checkSecretEnv(r *reach) []fault {
	var faults []fault
	for _, pass := range r.policy.Env.Pass {
		if name := r.passedCredential(pass.Pattern); name != "" {
			c := passCause(pass)
			faults = append(faults, fault{cause: c, witness: readEnv(name), message: c.entry + " shows it the value of " + name})
		}
	}
	return faults
}
