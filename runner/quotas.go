package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/cgroup"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const cgroupFix = "run in a systemd session, or name a delegated cgroup with --cgroup-parent"

// cgroupInterval is how often the cgroups are asked whether they have had to act.
// The kernel enforces at once; this only ends the rest of the run.
const cgroupInterval = 50 * time.Millisecond

// cgroupQuotas are the quotas that a cgroup enforces.
var cgroupQuotas = [...]struct {
	name       policy.QuotaName
	controller cgroup.Controller
}{
	{policy.QuotaMemory, cgroup.Memory}, {policy.QuotaProcesses, cgroup.Pids}, {policy.QuotaCPU, cgroup.CPU},
	{policy.QuotaDiskRead, cgroup.IO}, {policy.QuotaDiskWrite, cgroup.IO},
}

// limitOf returns a quota's value, or zero if it is lifted.
func limitOf(p *policy.Policy, name policy.QuotaName) int64 {
	if limit := p.Quota(name); !limit.Unlimited {
		return limit.Value
	}
	return 0
}

// limit makes the cgroups, and returns the watchdog what they cannot enforce.
func (s *Sandbox) limit(launch *protocol.Launch, unified bool) (err error) {
	s.cgroups, err = cgroup.Create(cgroup.Request{Settings: s.cgroupSettings(), Parent: s.options.CgroupParent, Init: s.init.pid, Unified: unified})
	if err != nil {
		return err
	}
	s.enforcement.Quotas = map[policy.QuotaName]Enforcer{}
	shortfalls := map[string][]string{}
	var why string
	for _, quota := range cgroupQuotas {
		value, version := s.withEngine(quota.name), s.cgroups.Version(quota.controller)
		if value == 0 || version == 0 && s.cgroups.Why[quota.controller] == "" {
			continue
		}
		enforcer, shortfall := s.enforcerOf(quota.name, version, value, &launch.Watchdog)
		s.enforcement.Quotas[quota.name] = enforcer
		if _, stated := s.policy.Quotas[quota.name]; shortfall != "" && (stated || s.options.Strict) {
			shortfalls[shortfall] = append(shortfalls[shortfall], "quota."+string(quota.name))
			if why == "" {
				why = s.cgroups.Why[quota.controller]
			}
		}
	}
	if len(shortfalls) == 0 {
		return nil
	}
	var clauses []string
	for _, shortfall := range slices.Sorted(maps.Keys(shortfalls)) {
		subject, names := shortfalls[shortfall][0]+" is ", shortfalls[shortfall]
		if last := len(names) - 1; last > 0 {
			subject = strings.Join(names[:last], ", ") + " and " + names[last] + " are "
		}
		clauses = append(clauses, subject+shortfall)
	}
	message := strings.Join(clauses, ", and ")
	if why != "" {
		message += ": " + why + "; " + cgroupFix
	}
	if s.options.Strict {
		return fmt.Errorf("--strict needs the kernel to enforce every quota, but %s", message)
	}
	s.events.emit(Warning, message)
	return nil
}

// enforcerOf chooses what holds a quota, and says how that falls short.
func (s *Sandbox) enforcerOf(name policy.QuotaName, version int, value int64, watchdog *protocol.Watchdog) (Enforcer, string) {
	switch {
	case version == 2:
		return ByCgroupV2, ""
	case version == 1 && name == policy.QuotaDiskWrite:
		return ByCgroupV1, "limited to direct and synchronous writes under cgroup v1"
	case version == 1:
		return ByCgroupV1, ""
	case name == policy.QuotaMemory:
		watchdog.Memory = value
	case name == policy.QuotaProcesses:
		watchdog.Processes = value
	// An interactive shell would take the watchdog's pauses for Ctrl-Z.
	case name == policy.QuotaCPU && !s.options.Terminal:
		watchdog.Millicores = value
	default:
		return ByNothing, "not enforced"
	}
	return ByWatchdog, "left to the watchdog"
}

// watchCgroups stops the run when a cgroup has had to kill or refuse a process,
// until the function that it gives is called.
func (s *Sandbox) watchCgroups() (unwatch func()) {
	if s.cgroups.Version(cgroup.Memory) == 0 && s.cgroups.Version(cgroup.Pids) == 0 {
		return func() {}
	}
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(cgroupInterval, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if quota := s.cgroups.Exceeded(); quota != "" {
			s.stop(s.overQuota(quota))
		} else {
			timer.Reset(cgroupInterval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
