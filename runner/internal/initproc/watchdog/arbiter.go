package watchdog

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Commands are the commands of a session.
type Commands interface {
	// Await returns once some command has a process.
	Await()
	Members() map[protocol.ProcessID][]int
	HasTerminal(protocol.ProcessID) bool
	// Kill kills all that a command has started, and closes the channel when nothing is left.
	Kill(protocol.ProcessID, policy.QuotaName) <-chan struct{}
}

// Arbiter keeps a session within its budgets of memory and processes, by killing the command that holds most.
type Arbiter struct {
	Proc     Proc
	Commands Commands
	// Scratch and Limits are as for [Watch].
	Scratch int
	Limits  protocol.Watchdog
	Kernel  Kernel
	// EmulatedMemory takes the place of Limits.Memory under gVisor, whose /proc does not say which pages are shared.
	EmulatedMemory int64

	mu sync.Mutex
	// last is the latest survey, and nextSurvey the time before which another would cost too much.
	last       survey
	nextSurvey time.Time
	// condemned is the command that is being killed.
	condemned verdict
	// vacated means that a command has been killed for memory, and that what it has freed is yet to be checked.
	vacated bool
}

type verdict struct {
	command protocol.ProcessID
	quota   policy.QuotaName
}

// survey has what each command holds.
type survey map[protocol.ProcessID]holding

type holding struct {
	memory, threads int64
	// resident has the resident set size of each process.
	resident map[int]int64
}

func memoryOf(h holding) int64  { return h.memory }
func threadsOf(h holding) int64 { return h.threads }

// ranked lists the commands, starting with the one that holds most. Of two equals, the later one is first.
func (s survey) ranked(amount func(holding) int64) []protocol.ProcessID {
	return slices.SortedFunc(maps.Keys(s), func(a, b protocol.ProcessID) int {
		return cmp.Or(cmp.Compare(amount(s[b]), amount(s[a])), cmp.Compare(b, a))
	})
}

// largest returns zero if there is no command.
func (s survey) largest(amount func(holding) int64) protocol.ProcessID {
	return cmp.Or(s.ranked(amount)...)
}

func (s survey) sum(amount func(holding) int64) (total int64) {
	for _, h := range s {
		total += amount(h)
	}
	return total
}

// survey reads page tables only if exact is set. Otherwise it counts a page once for each process that maps it.
func (a *Arbiter) survey(exact bool) survey {
	s := survey{}
	for id, pids := range a.Commands.Members() {
		h := holding{resident: map[int]int64{}}
		for _, pid := range pids {
			process := a.Proc.sample(pid)
			h.resident[pid] = process.resident
			h.memory, h.threads = h.memory+process.resident, h.threads+process.threads
		}
		if exact {
			var mapped int64
			h.memory = 0
			for _, space := range a.Proc.addressSpaces(pids) {
				h.memory, mapped = h.memory+space.anonymous, mapped+space.shared
			}
			h.memory += max(mapped, a.Proc.findMemfds(pids).size())
		}
		s[id] = h
	}
	return s
}

// Watch blocks until killing a command has freed too little, and returns the quota that is still reached.
func (a *Arbiter) Watch() policy.QuotaName {
	cpu := newThrottle(a.Proc, a.Limits, PauseWith(a.signalBatch))
	memory := memoryMeter{proc: a.Proc, scratch: a.Scratch, limit: a.Limits.Memory}
	var resident int64
	for interval := busyInterval; ; {
		time.Sleep(interval)
		pids := a.Proc.Workload()
		total := a.Proc.total(pids)
		var v verdict
		switch {
		case a.Limits.Processes > 0 && total.threads > a.Limits.Processes:
			v = verdict{a.survey(false).largest(threadsOf), policy.QuotaProcesses}
		case a.Limits.Memory > 0 && memory.exceeded(pids, total.resident):
			v = verdict{a.survey(true).largest(memoryOf), policy.QuotaMemory}
		// The kernel's own count has each page once, but is slow to read and to fall.
		case a.EmulatedMemory > 0 && total.resident > a.EmulatedMemory && kilobytes(a.Proc.read(".", "meminfo"), "AnonPages:") > a.EmulatedMemory:
			v = verdict{a.survey(false).largest(memoryOf), policy.QuotaMemory}
		}
		if v = a.judge(v, total.resident); v.quota != "" {
			<-a.Commands.Kill(v.command, v.quota)
			a.Release(v.command)
		}
		if !a.freedEnough() {
			return policy.QuotaMemory
		}
		if interval = idleInterval; total.own+total.reaped != cpu.used {
			interval = busyInterval
		}
		// Only gVisor's margin lies between this limit and the one that ends the session.
		if a.EmulatedMemory > 0 && total.resident > max(a.EmulatedMemory/2, resident) {
			interval = growingInterval
		}
		resident = total.resident
		if cpu.account(total.own + total.reaped); len(pids) == 0 {
			a.Commands.Await()
			interval = busyInterval
		}
	}
}

// judge returns the verdict to carry out: an earlier one, the watchdog's, or one for what the kernel has refused.
func (a *Arbiter) judge(watchdog verdict, resident int64) verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.condemned = cmp.Or(a.condemned, watchdog); a.condemned.quota == "" {
		a.condemned = a.blameRefusal(0)
	}
	if start := time.Now(); a.condemned.quota == "" && a.Kernel.enforces() && !start.Before(a.nextSurvey) {
		now := a.survey(a.Kernel.Memory > 0 && resident > a.Kernel.Memory/2)
		// The kernel counts a kill before it sends the signal. A survey during which it did so may lack the victim.
		if a.condemned = a.blameRefusal(0); a.condemned.quota == "" {
			a.last = now
			a.steer(scratchUsed(a.Scratch))
			a.nextSurvey = time.Now().Add(min(scanPause/4*time.Since(start), maxScanPause))
		}
	}
	return a.condemned
}

// Release closes the verdict on a command of which nothing is left. Call it before the command's end is reported, or the
// verdict would hide what the next command does.
func (a *Arbiter) Release(id protocol.ProcessID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.condemned.quota == "" || a.condemned.command != id {
		return
	}
	a.vacated = a.vacated || a.condemned.quota == policy.QuotaMemory
	a.condemned, a.last, a.nextSurvey = verdict{}, nil, time.Time{}
	// What the kernel has refused meanwhile had the same cause.
	a.Kernel.OOMKills.grew()
	a.Kernel.RefusedForks.grew()
}

// freedEnough is false if a command was killed for memory in vain. Scratch files outlive the command that wrote them.
func (a *Arbiter) freedEnough() bool {
	a.mu.Lock()
	vacated := a.vacated
	a.vacated = false
	a.mu.Unlock()
	if !vacated || a.EmulatedMemory > 0 {
		return true
	}
	limit, pids := cmp.Or(a.Limits.Memory, a.Kernel.Memory), a.Proc.Workload()
	left := memoryMeter{proc: a.Proc, scratch: a.Scratch, limit: limit - limit/16}
	return !left.exceeded(pids, a.Proc.total(pids).resident)
}

// Blame returns the quota that has ended a command whose first process has just exited, if one has. The exit can come
// before the next poll.
func (a *Arbiter) Blame(id protocol.ProcessID, failed bool) policy.QuotaName {
	a.mu.Lock()
	defer a.mu.Unlock()
	suspect := id
	if !failed {
		suspect = 0
	}
	if a.condemned.quota == "" {
		a.condemned = a.blameRefusal(suspect)
	}
	// A command that gives up at its first failed fork leaves the processes that show why.
	if a.condemned.quota == "" && failed && ExceedsProcesses(a.Proc, a.Limits) {
		a.condemned = verdict{a.survey(false).largest(threadsOf), policy.QuotaProcesses}
	}
	if a.condemned.command == id {
		return a.condemned.quota
	}
	return ""
}

// signalBatch signals the commands that have no terminal, since an interactive shell would mistake a pause for Ctrl-Z.
func (a *Arbiter) signalBatch(signal unix.Signal) {
	for id, pids := range a.Commands.Members() {
		if !a.Commands.HasTerminal(id) {
			for _, pid := range slices.Backward(pids) {
				_ = unix.Kill(pid, signal) // It may have just exited.
			}
		}
	}
}
