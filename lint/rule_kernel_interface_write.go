package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var kernelInterfaceWrite = rule{
	Rule: Rule{
		Name:     "kernel-interface-write",
		Severity: Critical,
		Summary:  "The workload can write to the host's /proc or /sys.",
		Why:      "Files there choose programs that the kernel runs as root, such as the core dump handler, and set the sandbox's own limits.",
		Fix:      "Remove the grant. The sandbox has its own /proc.",
	},
	family: writeFamily,
	check:  checkKernelInterfaceWrite,
}

var kernelInterfaces = pathTable{rows: []knownpaths.Row{
	{Path: "/proc/sys/kernel/core_pattern", Holds: "the kernel's core dump handler"},
	{Path: "/proc/", Holds: "the kernel's settings in /proc", Example: "sysrq-trigger"},
	{Path: "/sys/", Holds: "the kernel's settings in /sys", Example: "kernel/uevent_helper"},
}}

func checkKernelInterfaceWrite(a *analysis) []violation {
	return a.scan(&kernelInterfaces, policy.Write).violations("lets the workload change")
}
