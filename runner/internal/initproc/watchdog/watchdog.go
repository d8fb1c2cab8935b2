// Package watchdog holds a workload to the quotas that no cgroup enforces, by
// looking at its processes many times a second. It runs in the sandbox's init.
package watchdog

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	busyInterval = 10 * time.Millisecond
	// idleInterval applies while the workload uses no processor time.
	idleInterval = 40 * time.Millisecond
	// burst is the processor time that a workload may run ahead of its quota.
	burst = 100 * time.Millisecond
)

// Watch returns the quota that the workload exceeds, once it does. Scratch is a
// descriptor of the scratch file system, which counts as memory, or is negative.
func Watch(proc Proc, scratch int, limits protocol.Watchdog) policy.QuotaName {
	pace := throttle{proc: proc, millicores: limits.Millicores, at: time.Now()}
	for interval := busyInterval; ; {
		time.Sleep(interval)
		pids := proc.Workload()
		total := proc.total(pids)
		if limits.Processes > 0 && total.threads > limits.Processes {
			return policy.QuotaProcesses
		}
		if limits.Memory > 0 && exceedsMemory(proc, pids, total.resident, scratchUsed(scratch), limits.Memory) {
			return policy.QuotaMemory
		}
		if interval = idleInterval; total.own+total.reaped != pace.used {
			interval = busyInterval
		}
		pace.account(total.own + total.reaped)
	}
}

// LeftTooMany says whether what an ended command left behind is over the quota of
// processes. A command that fails at its first refused fork can end between two looks.
func LeftTooMany(proc Proc, limits protocol.Watchdog) bool {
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

// exceedsMemory first tries the resident sizes, which are cheap to read but count
// shared pages many times and count files that the kernel can drop.
func exceedsMemory(proc Proc, pids []int, resident, scratch, limit int64) bool {
	if resident+scratch <= limit {
		return false
	}
	var private, shared int64
	for _, pid := range pids {
		private += proc.Field(pid, "smaps_rollup", "Pss_Anon:") << 10
		shared += proc.Field(pid, "smaps_rollup", "Pss_Shmem:") << 10
	}
	// Mapped scratch shows in both.
	return private+max(shared, scratch) > limit
}

func scratchUsed(scratch int) int64 {
	var fs unix.Statfs_t
	if scratch < 0 || unix.Fstatfs(scratch, &fs) != nil {
		return 0
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

// throttle pauses a workload that has used more than its share of the processors.
type throttle struct {
	proc       Proc
	millicores int64
	at         time.Time
	used, debt time.Duration
}

func (t *throttle) account(used time.Duration) {
	now := time.Now()
	earned := now.Sub(t.at) * time.Duration(t.millicores) / 1000
	t.debt = max(0, t.debt+max(0, used-t.used)-earned)
	t.at, t.used = now, used
	if t.millicores > 0 && t.debt > burst {
		t.proc.SignalAll(unix.SIGSTOP)
		time.Sleep(min(t.debt*1000/time.Duration(t.millicores), time.Second))
		t.proc.SignalAll(unix.SIGCONT)
	}
}
