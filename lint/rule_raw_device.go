package lint

import "github.com/sbxc/sbxc/policy"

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

var rawDevices = pathTable{rows: []sensitivePath{
	{"/dev/sd*", "disks", "a"},
	{"/dev/vd*", "disks", "a"},
	{"/dev/xvd*", "disks", "a"},
	{"/dev/nvme*", "disks", "0n1"},
	{"/dev/mmcblk*", "disks", "0"},
	{"/dev/md*", "disks", "0"},
	{"/dev/dm-*", "disks", "0"},
	{"/dev/loop*", "disks", "0"},
	{"/dev/nbd*", "disks", "0"},
	{"/dev/sg*", "disks", "0"},
	{"/dev/root", "disks", ""},
	{"/dev/disk/", "disks", ""},
	{"/dev/block/", "disks", ""},
	{"/dev/mapper/", "disks", ""},
	{"/dev/mem", "the machine's memory", ""},
	{"/dev/kmem", "the machine's memory", ""},
	{"/dev/port", "the machine's memory", ""},
	{"/dev/input/", "the keyboard", "event0"},
	{"/dev/uinput", "the keyboard", ""},
	{"/dev/hidraw*", "the keyboard", "0"},
	{"/dev/vcs*", "the console's screen", "1"},
	{"/dev/fb*", "the console's screen", "0"},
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
