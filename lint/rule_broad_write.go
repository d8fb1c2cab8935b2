package lint

import "github.com/sbxc/sbxc/policy"

var broadWrite = rule{
	Rule: Rule{
		Name:     "broad-write",
		Severity: Critical,
		Summary:  "Writes the root, a home directory or a system directory.",
		Why:      "Such a directory holds more things that the host runs or obeys than any list of protections can name.",
		Fix:      "Write only the directories that the work changes. For a writable home of its own, use paths.scratch or paths.state.",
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
