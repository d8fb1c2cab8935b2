package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var broadRead = rule{
	Rule: Rule{
		Name:     "broad-read",
		Severity: Medium,
		Summary:  "The workload can read a home directory or a similarly broad directory.",
		Why:      "No list of credential stores is complete, and mail, documents and other projects are worth stealing too.",
		Fix:      "Grant read access only to the directories that the task needs.",
	},
	family: readFamily,
	check:  checkBroadRead,
}

var broadReadPaths = pathTable{wholeOnly: true, rows: []knownpaths.Row{
	{Path: "~/", Holds: "a whole home directory"},
	{Path: "~/.config/", Holds: "every program's settings"},
	{Path: "~/.local/share/", Holds: "every program's data"},
	{Path: "/etc/", Holds: "/etc"},
	{Path: "/var/lib/", Holds: "/var/lib"},
	{Path: "/var/log/", Holds: "/var/log"},
	{Path: "/run/", Holds: "/run"},
	{Path: "/srv/", Holds: "/srv"},
	{Path: "/mnt/", Holds: "/mnt"},
	{Path: "/media/", Holds: "/media"},
}}

func checkBroadRead(a *analysis) []violation {
	return a.scan(&broadReadPaths, policy.Read).violations("lets the workload read")
}
