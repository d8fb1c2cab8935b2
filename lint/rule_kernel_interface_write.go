package lint

import "github.com/sbxc/sbxc/policy"

var kernelInterfaceWrite = rule{
	Rule: Rule{
		Name:     "kernel-interface-write",
		Severity: Critical,
		Summary:  "Writes the host's /proc or /sys.",
		Why:      "Files there set what the kernel runs as root, such as the core dump handler, and hold the limits of the sandbox itself.",
		Fix:      "Remove the grant. The sandbox has a /proc of its own.",
	},
	family: writing,
	check:  checkKernelInterfaceWrite,
}

var kernelInterfaces = places{rows: []place{
	{"/proc/sys/kernel/core_pattern", "the kernel's core dump handler", ""},
	{"/proc/", "the kernel's settings in /proc", "sysrq-trigger"},
	{"/sys/", "the kernel's settings in /sys", "kernel/uevent_helper"},
}}

func checkKernelInterfaceWrite(r *reach) []fault {
	return r.survey(&kernelInterfaces, policy.Write).faults("lets it change")
}
