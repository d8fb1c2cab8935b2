package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var downloadAndExecute = rule{
	Rule: Rule{
		Name:     "download-and-execute",
		Severity: Medium,
		Summary:  "Can download code into the host's files, and run it.",
		Why:      "Whoever controls a granted host, or a package on it, chooses what runs in the sandbox and what stays behind.",
		Fix:      "Install under one policy, and run under another that has no egress.",
	},
	family: running,
	check:  checkDownloadAndExecute,
}

// downloadSources names the hosts that can answer a GET.
func (r *reach) downloadSources() []string {
	return describe(r.outlets, func(o outlet) string {
		methods := r.policy.Methods(o.rule)
		if o.rule.Protocol == policy.TCP || o.rule.Protocol == policy.HTTP && (methods == nil || slices.Contains(methods, "GET")) {
			return o.String()
		}
		return ""
	})
}

func checkDownloadAndExecute(r *reach) []fault {
	sources := r.downloadSources()
	if len(sources) == 0 {
		return nil
	}
	faults := checkWriteAndExecute(r)
	for i := range faults {
		faults[i].message = faults[i].entry + " lets it save programs from " + some(sources, 2) + ", and run them"
	}
	return faults
}
