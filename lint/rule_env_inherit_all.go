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
		Summary:  "The policy passes the caller's whole environment.",
		Why:      "Shells and CI jobs keep their tokens in environment variables.",
		Fix:      "List only the variables that the task needs in env.pass.",
	},
	family: envFamily,
	check:  checkEnvInheritAll,
}

func passesAll(pass policy.EnvPattern) bool {
	return strings.Contains(pass.Pattern, "*") && strings.Trim(pass.Pattern, "*_") == ""
}

func passCause(pass policy.EnvPattern) cause {
	return cause{fmt.Sprintf("env.pass %q", pass.Pattern), pass.Origin}
}

func checkEnvInheritAll(a *analysis) []violation {
	var violations []violation
	for _, pass := range a.policy.Env.Pass {
		if !passesAll(pass) {
			continue
		}
		if name := a.passedCredential(pass.Pattern); name != "" {
			c := passCause(pass)
			violations = append(violations, violation{cause: c, witness: envAccess(name), message: c.entry + " passes the caller's whole environment, including any tokens"})
		}
	}
	return violations
}
