package lint

import "github.com/sbxc/sbxc/policy"

var secretRead = rule{
	Rule: Rule{
		Name:     "secret-read",
		Severity: High,
		Summary:  "The workload can read a credential store.",
		Why:      "It can print what it reads, or leave it in a file that someone later publishes.",
		Fix:      "Grant a narrower path, or deny the store. A secret block lets the workload use a credential without seeing it.",
	},
	family: readFamily,
	check:  checkSecretRead,
}

// exceptFix is the fix for a path under an except entry, which would also lift a preset or a guard that is added.
const exceptFix = "Remove or narrow the paths.except entry that covers the path, or grant a narrower path."

func (a *analysis) isExcepted(p policy.Path) bool { return a.Tree().At(a.layout.Resolve(p)).Excepted() }

func checkSecretRead(a *analysis) []violation {
	s := a.scan(&credentialStores, policy.Read)
	violations := s.violations("lets the workload read")
	for i, e := range s.exposures {
		if a.isExcepted(e.witness.Path) {
			violations[i].fix = exceptFix
		} else if e.insideWiderGrant {
			violations[i].fix = `Add "std/secrets" to extends, or grant a narrower path.`
		}
	}
	return violations
}
