package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var broadWrite = rule{
	Rule: Rule{
		Name:     "broad-write",
		Severity: Critical,
		Summary:  "The workload can write to the root directory, a home directory or a system directory.",
		Why:      "These directories contain more files that the host executes or loads than any list of protected paths can cover.",
		Fix:      "Grant write access only to the directories that the task changes. For a private, writable home directory, use paths.scratch or paths.state.",
	},
	family: writeFamily,
	check:  checkBroadWrite,
}

var broadWritePaths = pathTable{wholeOnly: true, rows: []knownpaths.Row{
	{Path: "~/", Holds: "a whole home directory"},
	{Path: "/etc/", Holds: "/etc"},
	{Path: "/usr/lib/", Holds: "/usr/lib"},
	{Path: "/usr/share/", Holds: "/usr/share"},
	{Path: "/usr/local/", Holds: "/usr/local"},
	{Path: "/boot/", Holds: "/boot"},
	{Path: "/opt/", Holds: "/opt"},
	{Path: "/var/lib/", Holds: "/var/lib"},
	{Path: "/run/", Holds: "/run"},
}}

func checkBroadWrite(a *analysis) []violation {
	return a.scan(&broadWritePaths, policy.Write).violations("lets the workload change")
}
