package initproc

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/initproc/commands"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// prepareBudgets returns a function that blocks until a session has reached a budget that ends it, or nil if there is
// nothing to watch. It must be called before the first command starts.
func prepareBudgets(s *session, descriptors protocol.Descriptors) (watch func() policy.QuotaName) {
	proc, limits, cgroups := watchdog.Proc(s.root.Proc), s.launch.Watchdog, s.launch.PerCommand
	table, isTable := s.commands.(*commands.Table)
	switch unwatched := limits == (protocol.Watchdog{}); {
	case unwatched && (cgroups == nil || *cgroups == protocol.CgroupBudgets{}):
		return nil
	case !isTable:
		return func() policy.QuotaName { return watchdog.Watch(proc, s.root.Scratch, limits, s.pause) }
	}
	counter := func(name protocol.DescriptorName, key string) watchdog.Counter {
		if fd := descriptors.One(name); fd >= 0 {
			return watchdog.Counter{FD: fd, Key: key}
		}
		return watchdog.Counter{}
	}
	arbiter := &watchdog.Arbiter{Proc: proc, Commands: table, Scratch: s.root.Scratch, Limits: limits, Kernel: watchdog.Kernel{
		Memory: cgroups.Memory, Processes: cgroups.Processes, WritableProc: s.root.WritableProc,
		OOMKills: counter(protocol.MemoryEvents, "oom_kill"), RefusedForks: counter(protocol.PidsEvents, "max"),
	}}
	table.Blame, table.Release = arbiter.Blame, arbiter.Release
	return arbiter.Watch
}

// pause is how the watchdog pauses the whole workload.
func (s *session) pause(paused bool) {
	pauser, ok := registry.Named(s.launch.Backend.Name).(backend.Pauser)
	if !ok {
		watchdog.PauseWith(watchdog.Proc(s.root.Proc).SignalAll)(paused)
	} else if err := pauser.Pause(&backend.Sandbox{Launch: s.launch, Root: s.root}, paused); err != nil {
		s.failed <- fmt.Errorf("cannot enforce quota.cpu: %w", err)
		// The sandbox ends for this error, and another would only block the guards' reports.
		select {}
	}
}
