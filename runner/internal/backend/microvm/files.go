package microvm

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// share is the sandbox's whole tree, as one file server offers it.
type share struct{ tag, dir, options string }

var (
	// The initrd mounts cached, which serves the system base.
	cached = share{"sandbox", "/host", "timeout=1"}
	// The guest keeps no name of fresh. A kept name would follow a file that the host has moved, and so write to a backup, or
	// lead out of a grant.
	fresh  = share{"fresh", "/fresh", "timeout=0,no_readdirplus"}
	shares = []share{cached, fresh}
)

const (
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
		case m.System && !m.Rights.Has(policy.MayWrite) || policy.Within(m.Path, protocol.GuestDir):
			m.Backing, m.Source, m.Content = policy.BackedByHost, path.Join(cached.dir, m.Path), nil
		default:
			m.Backing, m.Source, m.Content = policy.BackedByHost, path.Join(fresh.dir, m.Path), nil
		}
		files.Mounts = append(files.Mounts, m)
	}
	return files
}

// bootScript is run by busybox as the guest's first process. It starts the agent, as process 1 of a namespace without the kernel's threads.
func bootScript(agent []string, n *network) []byte {
	commands := []string{
		"mkdir " + protocol.GuestDir + " " + fresh.dir, "mount -t virtiofs " + fresh.tag + " " + fresh.dir,
		"mount -o bind " + cached.dir + protocol.GuestDir + " " + protocol.GuestDir,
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

// limitCachedNames keeps the guest from holding more files than the server, which needs a descriptor for each, can open.
// It runs in the guest, and must be called while /proc is the whole of it.
func limitCachedNames(serverFiles uint64) error {
	state, stateErr := os.Open("/proc/sys/fs/dentry-state")
	drop, dropErr := os.OpenFile("/proc/sys/vm/drop_caches", os.O_WRONLY, 0)
	go func() {
		text, before := make([]byte, 256), int64(0)
		for pause := time.Duration(0); ; time.Sleep(pause) {
			var all, unused, ignored, negative int64
			n, _ := state.ReadAt(text, 0)
			// If either step fails, only a tree that is too large is affected.
			_, _ = fmt.Sscan(string(text[:n]), &all, &unused, &ignored, &ignored, &negative)
			if uint64(max(unused-negative, 0)) > serverFiles/2 {
				_, _ = drop.WriteAt([]byte("2"), 0)
			}
			if pause = 100 * time.Millisecond; all != before {
				pause, before = 20*time.Millisecond, all
			}
		}
	}()
	return errors.Join(stateErr, dropErr)
}
