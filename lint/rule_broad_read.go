package lint

import "github.com/sbxc/sbxc/policy"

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
