// Package watchdog enforces the quotas that no cgroup enforces, by polling the workload's
// processes many times a second. It runs in the sandbox's init.
package watchdog

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	busyInterval = 10 * time.Millisecond
	// idleInterval applies while the workload uses no CPU time.
	idleInterval = 40 * time.Millisecond
	// growingInterval applies under gVisor, while memory grows towards its limit.
	growingInterval = time.Millisecond
	// burst is the CPU time by which a workload may exceed its quota before it is paused.
	burst = 100 * time.Millisecond
)

// Watch blocks until the workload exceeds a quota, and returns that quota. scratch is a
// descriptor of the scratch file system, whose contents count as memory, or is negative.
func Watch(proc Proc, scratch int, limits protocol.Watchdog) policy.QuotaName {
	cpu := throttle{signal: proc.SignalAll, millicores: limits.Millicores, at: time.Now()}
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

// throttle pauses a workload that has used more CPU time than its quota allows.
type throttle struct {
	signal     func(unix.Signal)
	millicores int64
	at         time.Time
	used, debt time.Duration
}

func (t *throttle) account(used time.Duration) {
	now := time.Now()
	allowed := now.Sub(t.at) * time.Duration(t.millicores) / 1000
	t.debt = max(0, t.debt+max(0, used-t.used)-allowed)
	t.at, t.used = now, used
	if t.millicores > 0 && t.debt > burst {
		t.signal(unix.SIGSTOP)
		time.Sleep(min(t.debt*1000/time.Duration(t.millicores), time.Second))
		t.signal(unix.SIGCONT)
	}
}
