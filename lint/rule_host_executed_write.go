package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var hostExecutedWrite = rule{
	Rule: Rule{
		Name:     "host-executed-write",
		Severity: Critical,
		Summary:  "The workload can write a file that the host runs automatically.",
		Why:      "Code planted there later runs as the user, outside the sandbox, without anyone deciding to run it.",
		Fix:      "Grant a narrower path, or add the path to paths.protect. For a cache, use paths.state.",
	},
	family: writeFamily,
	check:  checkHostExecutedWrite,
}

// hostExecutedPaths are the paths whose contents the host executes or loads automatically. std/repo
// protects those in the workspace.
var hostExecutedPaths = pathTable{rows: knownpaths.AutoRun}

func checkHostExecutedWrite(a *analysis) []violation {
	s := a.scan(&hostExecutedPaths, policy.Write)
	violations := s.violations("lets the workload change")
	for i, e := range s.exposures {
		violations[i].message += ", which the host runs automatically"
		if a.isExcepted(e.witness.Path) {
			violations[i].fix = exceptFix
		} else if e.insideWiderGrant && e.witness.Path.InWorkspace() {
			violations[i].fix = `Add "std/repo" to extends, or grant a narrower path.`
		}
	}
	return violations
}
