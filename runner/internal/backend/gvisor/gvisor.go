// Package gvisor is the back end for runsc, gVisor's OCI runtime. gVisor implements the
// system calls itself, and has no Landlock, so it enforces less than the other back ends
// and Check refuses more.
package gvisor

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/oci"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const name = "runsc"

// gVisor runs in the workload's cgroups, so they allow this much on top of the quotas.
const (
	engineMemory = 64 << 20
	// It has threads of its own, and dozens more for each process of the workload.
	engineThreads, threadsPerProcess = 512, 64
	// maxPids is the kernel's PID_MAX_LIMIT. pids.max accepts nothing higher.
	maxPids = 4 << 20
)

// Backend implements [backend.Backend].
type Backend struct{}

type config struct {
	Program string
	// Watchdog holds the quotas that the guest enforces, because from outside gVisor's
	// threads cannot be told from the workload's.
	Watchdog protocol.Watchdog
	// Memory is where a session's guest kills a command, before the limit outside ends all of gVisor.
	Memory int64
	// KeepFiles refuses every removal and rename, since only Landlock can refuse some.
	KeepFiles bool
	// HostNetwork lets gVisor reach the egress proxy, and HostSockets the granted sockets.
	HostNetwork, HostSockets bool
}

// Traits implements [backend.Backend]. gVisor reads and writes a file from its start,
// whatever the descriptor's offset, hence PipeFiles.
func (Backend) Traits() backend.Traits {
	return backend.Traits{Name: name, Isolation: policy.GVisor, Runtime: true, MapToRoot: true, NoLandlock: true, PipeFiles: true, FileServerRoot: "/root"}
}

// Budget implements [backend.Backend].
func (Backend) Budget(quota policy.QuotaName, limit int64) int64 {
	switch quota {
	case policy.QuotaMemory:
		return limit + engineMemory
	case policy.QuotaProcesses:
		return min(limit*threadsPerProcess+engineThreads, maxPids)
	}
	return limit
}

// Check implements [backend.Backend].
func (Backend) Check(r backend.Request) ([]byte, error) {
	program, err := oci.CheckRuntime(name, r)
	if err != nil {
		return nil, err
	}
	p := r.Policy
	if p.Programs != nil {
		return nil, fmt.Errorf("gVisor cannot enforce programs (%s), since it executes any file that may be mapped; remove programs, or use the default isolation", p.Origin)
	}
	for _, rule := range p.Paths {
		if guest.IsKernels(r.Plan.Layout.Resolve(rule.Path)) {
			return nil, fmt.Errorf("gVisor has a /proc, /sys and /dev of its own, so it cannot enforce %s (%s); remove that entry", rule, rule.Origin)
		}
	}
	c := config{
		Program: program, Watchdog: protocol.Watchdog{Processes: quota.Limit(p, policy.QuotaProcesses)},
		Memory:      quota.Limit(p, policy.QuotaMemory),
		KeepFiles:   slices.ContainsFunc(r.Plan.Tree.Regions(), writableWithoutDelete),
		HostNetwork: len(p.Egress)+len(p.Network.Listen) > 0, HostSockets: len(p.Network.Sockets) > 0,
	}
	if c.KeepFiles {
		r.Warn("without file_delete, nothing can be removed or renamed under gVisor, not even in scratch")
	}
	return protocol.Encode(&c), nil
}

func writableWithoutDelete(r *policy.Region) bool {
	return r.Backing == policy.BackedByHost && !r.Grants[0].System && r.Rights&(policy.MayWrite|policy.MayDelete) == policy.MayWrite
}

// Prepare implements [backend.Backend].
func (Backend) Prepare(launch *protocol.Launch) error {
	c, err := protocol.Decode[config](launch.Backend.Config)
	if err != nil {
		return err
	}
	oci.PrepareFiles(&launch.Files)
	launch.Files.Dirs = append(launch.Files.Dirs, guestReportsDir)
	return guest.Install(launch, *c, guest.Hidden)
}
