package microvm

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	// share is where the initrd mounts the sandbox's tree.
	share = "/host"
	// cgroupDir is where the guest has its cgroups, and where the workload sees its own.
	cgroupDir      = "/sys/fs/cgroup"
	workloadCgroup = cgroupDir + "/workload"
)

// guestFiles returns the sandbox's tree as the guest builds it: each mount with the same rights, but taken from the share.
func guestFiles(outside *protocol.Files, localScratch []string) protocol.Files {
	files := protocol.Files{Root: true, WritableProc: true, Scratch: outside.Scratch, Programs: slices.Clone(outside.Programs), Links: outside.Links, Dirs: outside.Dirs}
	for _, m := range outside.Mounts {
		switch m.Stage = nil; {
		case m.Path == cgroupDir:
			m.Backing, m.Source = policy.BackedByHost, workloadCgroup
		case m.ForEngine || m.Path == "/dev/console" || policy.Within(m.Path, cgroupDir):
			continue
		case m.Backing == policy.BackedByProc || m.Backing == policy.BackedByPts:
		case m.Backing == policy.BackedByScratch && slices.Contains(localScratch, m.Path):
		case m.Backing == policy.BackedByHost && guest.IsKernels(m.Path):
			m.Source = m.Path
		default:
			m.Backing, m.Source, m.Content = policy.BackedByHost, path.Join(share, m.Path), nil
		}
		files.Mounts = append(files.Mounts, m)
	}
	return files
}

// bootScript is run by busybox as the guest's first process. It starts the agent, as process 1 of a namespace without the kernel's threads.
func bootScript(agent []string, n *network) []byte {
	commands := []string{
		"mkdir " + protocol.GuestDir, "mount -o bind " + share + protocol.GuestDir + " " + protocol.GuestDir,
		"mount -t proc proc /proc", "mount -t sysfs sys /sys", "mount -t cgroup2 cgroup " + cgroupDir,
	}
	script := "busybox " + strings.Join(commands, "\nbusybox ") + "\n"
	if n != nil {
		script += "for f in accept_dad accept_ra; do echo 0 >/proc/sys/net/ipv6/conf/eth0/$f; done\nbusybox " + strings.Join(n.commands(), "\nbusybox ") + "\n"
	}
	script += "exec busybox unshare -p -f -m -i"
	for _, word := range agent {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return []byte(script + "\n")
}
