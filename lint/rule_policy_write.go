package lint

import (
	"path"
	"strings"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var policyWrite = rule{
	Rule: Rule{
		Name:     "policy-write",
		Severity: Medium,
		Summary:  "The workload can change other .sbx files, vendored parents, their lock, or lint's configuration.",
		Why:      "Only the running policy's own files are protected, so it can widen another policy for a later run.",
		Fix:      `Add "**/*.sbx", "**/.sbx", "**/sbxc.lock" and "**/.sbxc.hcl" to paths.protect.`,
	},
	family: writeFamily,
	check:  checkPolicyWrite,
}

// policyFiles returns paths in a grant that may be policy files, other than the one being checked,
// or that decide what policies mean. Stored waivers match the first, so new kinds come last.
func (a *analysis) policyFiles(g *hostGrant) []string {
	var files []string
	own := path.Join(a.layout.Workspace, a.File)
	if strings.HasSuffix(g.abs, ".sbx") && g.abs != own {
		files = append(files, g.abs)
	}
	known := beneath(a.set.sources(), g.abs, func(file string) string { return file })
	// A sample is enough to find a file that no guard protects.
	for _, file := range known[:min(len(known), 8)] {
		if file != own {
			files = append(files, file)
		}
	}
	if policy.Within(a.layout.Workspace, g.abs) {
		files = append(files, a.layout.Workspace+"/other.sbx")
	}
	for _, name := range knownpaths.PolicyInputs {
		if strings.Contains(g.abs+"/", "/"+name+"/") {
			files = append(files, g.abs)
		} else if policy.Within(a.layout.Workspace, g.abs) {
			files = append(files, path.Join(a.layout.Workspace, name))
		}
	}
	return files
}

func checkPolicyWrite(a *analysis) []violation {
	var violations []violation
	for _, g := range a.grantsWith(policy.MayWrite) {
		for _, file := range a.policyFiles(g) {
			if access, decision := a.decidePath(policy.Write, file); decision.ReachesHost() {
				c := a.grantOf(access, decision)
				violations = append(violations, violation{cause: c, witness: access, message: c.entry + " lets the workload change other policies"})
				break
			}
		}
	}
	return violations
}
