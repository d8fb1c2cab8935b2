package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var downloadAndExecute = rule{
	Rule: Rule{
		Name:     "download-and-execute",
		Severity: Medium,
		Summary:  "The workload can download code into the host's files and run it.",
		Why:      "Anyone who controls a granted host, or a package on it, chooses what runs in the sandbox and what remains afterwards.",
		Fix:      "Install under one policy, and run under another that has no egress.",
	},
	family: executeFamily,
	check:  checkDownloadAndExecute,
}

// downloadSources lists the hosts from which the workload can download.
func (a *analysis) downloadSources() []string {
	return distinct(a.egressHosts, func(h egressHost) string {
		methods := a.policy.Methods(h.rule)
		if h.rule.Protocol == policy.TCP || h.rule.Protocol == policy.HTTP && (methods == nil || slices.Contains(methods, "GET")) {
			return h.String()
		}
		return ""
	})
}

func checkDownloadAndExecute(a *analysis) []violation {
	sources := a.downloadSources()
	if len(sources) == 0 {
		return nil
	}
	violations := checkWriteAndExecute(a)
	for i := range violations {
		violations[i].message = violations[i].entry + " lets the workload save programs from " + a.joinDestinations(sources) + ", and run them"
	}
	return violations
}
