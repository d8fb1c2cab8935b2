package lint

import (
	"path"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var policyWrite = rule{
	Rule: Rule{
		Name:     "policy-write",
		Severity: Medium,
		Summary:  "Can change other .sbx files.",
		Why:      "Only the files of the running policy are protected. The workload can widen another for the next run.",
		Fix:      "Add \"**/*.sbx\" to paths.protect.",
	},
	family: writing,
	check:  checkPolicyWrite,
}

// policyFiles lists where a grant may hold a policy other than the running one.
func (r *reach) policyFiles(g *hostGrant) []string {
	var files []string
	own := path.Join(r.layout.Workspace, r.File)
	if strings.HasSuffix(g.abs, ".sbx") && g.abs != own {
		files = append(files, g.abs)
	}
	known := beneath(r.set.sources(), g.abs, func(file string) string { return file })
	// A few are enough to find one that no guard keeps.
	for _, file := range known[:min(len(known), 8)] {
		if file != own {
			files = append(files, file)
		}
	}
	if policy.Within(r.layout.Workspace, g.abs) {
		files = append(files, r.layout.Workspace+"/other.sbx")
	}
	return files
}

func checkPolicyWrite(r *reach) []fault {
	var faults []fault
	for _, g := range r.granting(policy.MayWrite) {
		for _, file := range r.policyFiles(g) {
			if access, decision := r.try(policy.Write, file); decision.ReachesHost() {
				faults = append(faults, fault{cause: causeOf(decision), witness: access, message: decision.Rule + " lets it change other policies"})
				break
			}
		}
	}
	return faults
}
