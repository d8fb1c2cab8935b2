package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var processInspection = rule{
	Rule: Rule{
		Name:     "process-inspection",
		Severity: Medium,
		Summary:  "Can trace processes, or see the host's.",
		Why:      "A tracer takes over any process in the sandbox, and the host's /proc shows every command line.",
		Fix:      "Remove the entry, or keep it to a policy for debugging.",
	},
	family: reading,
	check:  checkProcessInspection,
}

var tracing = kernelFeature{"tracing", []string{"ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"}}

var hostProcesses = places{
	rows: []place{
		{"/proc/*/", "the host's processes", "1"},
	},
}

// processesSeen leaves out the parts of /proc that are not a process's directory.
func (r *reach) processesSeen() *survey {
	return &survey{exposures: slices.DeleteFunc(slices.Clone(r.survey(&hostProcesses, policy.Read).exposures), func(e exposure) bool {
		name := names(string(e.witness.Path))[1]
		return strings.Trim(name, "0123456789") != "" && name != r.freshName()
	})}
}

func checkProcessInspection(r *reach) []fault {
	return slices.Concat(r.featureFaults([]kernelFeature{tracing}), r.processesSeen().faults("shows it"))
}
