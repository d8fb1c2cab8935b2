package lint

import "github.com/sbxc/sbxc/policy"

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

var broadWritePaths = pathTable{wholeOnly: true, rows: []sensitivePath{
	{"~/", "a whole home directory", ""},
	{"/etc/", "/etc", ""},
	{"/usr/lib/", "/usr/lib", ""},
	{"/usr/share/", "/usr/share", ""},
	{"/usr/local/", "/usr/local", ""},
	{"/boot/", "/boot", ""},
	{"/opt/", "/opt", ""},
	{"/var/lib/", "/var/lib", ""},
	{"/run/", "/run", ""},
}}

func checkBroadWrite(a *analysis) []violation {
	return a.scan(&broadWritePaths, policy.Write).violations("lets the workload change")
}
