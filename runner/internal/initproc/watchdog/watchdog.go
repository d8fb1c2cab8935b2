// Package watchdog enforces the quotas that no cgroup enforces, by polling the workload's
// processes many times a second. It runs in the sandbox's init.
package watchdog

import (
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	busyInterval = 10 * time.Millisecond
	// idleInterval applies while the workload uses no CPU time.
	idleInterval = 40 * time.Millisecond
	// growingInterval applies under gVisor, while memory grows towards its limit.
	growingInterval = time.Millisecond
)

// Watch blocks until the workload exceeds a quota, and returns that quota. scratch is a
// descriptor of the scratch file system, whose contents count as memory, or is negative. pause is needed
// only for a limit on the CPU.
func Watch(proc Proc, scratch int, limits protocol.Watchdog, pause Pause) policy.QuotaName {
	cpu := newThrottle(proc, limits, pause)
	memory := memoryMeter{proc: proc, scratch: scratch, limit: limits.Memory}
	for interval := busyInterval; ; {
		time.Sleep(interval)
		pids := proc.Workload()
		total := proc.total(pids)
		if limits.Processes > 0 && total.threads > limits.Processes {
			return policy.QuotaProcesses
		}
		if limits.Memory > 0 && memory.exceeded(pids, total.resident) {
			return policy.QuotaMemory
		}
		if interval = idleInterval; total.own+total.reaped != cpu.used {
			interval = busyInterval
		}
		cpu.account(total.own + total.reaped)
	}
}

// ExceedsProcesses reports whether the processes that remain after the command has exited exceed
// the process quota. A command that gives up at its first failed fork can exit between two
// polls.
func ExceedsProcesses(proc Proc, limits protocol.Watchdog) bool {
	return limits.Processes > 0 && proc.total(proc.Workload()).threads > limits.Processes
}

func (p Proc) total(pids []int) sample {
	total := sample{reaped: p.sample(1).reaped}
	for _, pid := range pids {
		s := p.sample(pid)
		total = sample{total.threads + s.threads, total.resident + s.resident, total.own + s.own, total.reaped + s.reaped}
	}
	return total
}
