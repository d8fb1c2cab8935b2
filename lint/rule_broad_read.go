package lint

import "github.com/sbxc/sbxc/policy"

var broadRead = rule{
	Rule: Rule{
		Name:     "broad-read",
		Severity: Medium,
		Summary:  "Reads a home directory, or a tree as wide.",
		Why:      "A list of credential stores is never complete, and mail, documents and other projects are worth stealing too.",
		Fix:      "Read only the directories that the work needs.",
	},
	family: readFamily,
	check:  checkBroadRead,
}

var broadReadPaths = pathTable{wholeOnly: true, rows: []sensitivePath{
	{"~/", "a whole home directory", ""},
	{"~/.config/", "every program's settings", ""},
	{"~/.local/share/", "every program's data", ""},
	{"/etc/", "/etc", ""},
	{"/var/lib/", "/var/lib", ""},
	{"/var/log/", "/var/log", ""},
	{"/run/", "/run", ""},
	{"/srv/", "/srv", ""},
	{"/mnt/", "/mnt", ""},
	{"/media/", "/media", ""},
}}

func checkBroadRead(a *analysis) []violation {
	return a.scan(&broadReadPaths, policy.Read).violations("lets the workload read")
}
