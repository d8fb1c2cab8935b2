package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var rawDevice = rule{
	Rule: Rule{
		Name:     "raw-device",
		Severity: Critical,
		Summary:  "The workload can open a disk, memory or input device.",
		Why:      "A raw disk exposes every file regardless of the path rules, and an input device exposes every keystroke.",
		Fix:      "Grant only the specific, harmless device that the task needs.",
	},
	check: checkRawDevice,
}

var rawDevices = pathTable{rows: []knownpaths.Row{
	{Path: "/dev/sd*", Holds: "disks", Example: "a"},
	{Path: "/dev/vd*", Holds: "disks", Example: "a"},
	{Path: "/dev/xvd*", Holds: "disks", Example: "a"},
	{Path: "/dev/nvme*", Holds: "disks", Example: "0n1"},
	{Path: "/dev/mmcblk*", Holds: "disks", Example: "0"},
	{Path: "/dev/md*", Holds: "disks", Example: "0"},
	{Path: "/dev/dm-*", Holds: "disks", Example: "0"},
	{Path: "/dev/loop*", Holds: "disks", Example: "0"},
	{Path: "/dev/nbd*", Holds: "disks", Example: "0"},
	{Path: "/dev/sg*", Holds: "disks", Example: "0"},
	{Path: "/dev/root", Holds: "disks"},
	{Path: "/dev/disk/", Holds: "disks"},
	{Path: "/dev/block/", Holds: "disks"},
	{Path: "/dev/mapper/", Holds: "disks"},
	{Path: "/dev/mem", Holds: "the machine's memory"},
	{Path: "/dev/kmem", Holds: "the machine's memory"},
	{Path: "/dev/port", Holds: "the machine's memory"},
	{Path: "/dev/input/", Holds: "the keyboard", Example: "event0"},
	{Path: "/dev/uinput", Holds: "the keyboard"},
	{Path: "/dev/hidraw*", Holds: "the keyboard", Example: "0"},
	{Path: "/dev/vcs*", Holds: "the console's screen", Example: "1"},
	{Path: "/dev/fb*", Holds: "the console's screen", Example: "0"},
}}

// harmlessDevices are the names in /dev that expose none of the host's data. This is an allowlist
// because a disk can have any name, such as /dev/vg0/root.
var harmlessDevices = []string{
	"null", "zero", "full", "random", "urandom", "hwrng", "tty", "ptmx", "fd", "stdin", "stdout", "stderr", "shm", "mqueue", "hugepages",
	"dri", "nvidia*", "kfd", "dxg", "accel*", "neuron*", "apex_*", "kvm", "fuse", "net", "snd", "video*", "media*", "v4l",
	"ttyUSB*", "ttyACM*", "ttyAMA*", "serial", "gpiochip*", "i2c-*", "spidev*",
}

// checkRawDevice scans only for reads, because a write grant also allows reading.
func checkRawDevice(a *analysis) []violation {
	violations := a.scan(&rawDevices, policy.Read).violations("gives the workload access to")
	for _, g := range a.grantsWith(policy.MayRead) {
		if path := splitPath(g.abs); len(path) > 1 && path[0] == "dev" && !matchesAny(harmlessDevices, path[1]) && len(rawDevices.overlapsWith(g)) == 0 {
			violations = append(violations, violation{
				cause: g.cause(), witness: a.witness(policy.Read, g),
				message: g.Rule() + " gives the workload access to a device that may be a disk or a terminal of the host",
			})
		}
	}
	return violations
}
