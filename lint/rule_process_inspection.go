package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var processInspection = rule{
	Rule: Rule{
		Name:     "process-inspection",
		Severity: Medium,
		Summary:  "The workload can trace processes, or see the host's processes.",
		Why:      "A tracer can take over any process in the sandbox, and the host's /proc shows every command line.",
		Fix:      "Remove the entry, or move it to a policy that is used only for debugging.",
	},
	family: readFamily,
	check:  checkProcessInspection,
}

var tracing = kernelFeature{"tracing", []string{"ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"}}

var hostProcesses = pathTable{
	rows: []knownpaths.Row{
		{Path: "/proc/*/", Holds: "the host's processes", Example: "1"},
	},
}

// visibleProcesses scans the host's /proc, and keeps only the exposures of process directories.
func (a *analysis) visibleProcesses() *scanResult {
	return &scanResult{listFormatter: &a.listFormatter, exposures: slices.DeleteFunc(slices.Clone(a.scan(&hostProcesses, policy.Read).exposures), func(e exposure) bool {
		name := splitPath(string(e.witness.Path))[1]
		return strings.Trim(name, "0123456789") != "" && name != a.probeNames()[0]
	})}
}

func checkProcessInspection(a *analysis) []violation {
	return slices.Concat(a.featureViolations([]kernelFeature{tracing}), a.visibleProcesses().violations("lets the workload see"))
}
