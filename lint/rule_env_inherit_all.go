package lint

import (
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var envInheritAll = rule{
	Rule: Rule{
		Name:     "env-inherit-all",
		Severity: High,
		Summary:  "Passes the caller's whole environment.",
		Why:      "Shells and CI jobs keep their tokens in the environment.",
		Fix:      "Name the variables that the work needs in env.pass.",
	},
	family: passing,
	check:  checkEnvInheritAll,
}

func passesAll(pass policy.EnvPattern) bool {
	return strings.Contains(pass.Pattern, "*") && strings.Trim(pass.Pattern, "*_") == ""
}

func passCause(pass policy.EnvPattern) cause {
	return cause{fmt.Sprintf("env.pass %q", pass.Pattern), pass.Origin}
}

func checkEnvInheritAll(r *reach) []fault {
	var faults []fault
	for _, pass := range r.policy.Env.Pass {
		if !passesAll(pass) {
			continue
		}
		if name := r.passedCredential(pass.Pattern); name != "" {
			c := passCause(pass)
			faults = append(faults, fault{cause: c, witness: readEnv(name), message: c.entry + " hands it the caller's whole environment, tokens included"})
		}
	}
	return faults
}
