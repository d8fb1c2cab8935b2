package watchdog

import (
	"bytes"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Kernel describes the budgets that cgroups enforce. The kernel kills one process or refuses one fork, and leaves the
// rest of the command to the [Arbiter].
type Kernel struct {
	// Memory and Processes are zero unless a cgroup enforces them.
	Memory, Processes      int64
	OOMKills, RefusedForks Counter
	// WritableProc is the sandbox's /proc, for OOM scores. It may be -1.
	WritableProc int

	// steered is the command from which the kernel would take its victim, or zero.
	steered protocol.ProcessID
}

func (k *Kernel) enforces() bool { return k.Memory > 0 || k.Processes > 0 }

// Counter is a line of a cgroup's file. The zero value never grows.
type Counter struct {
	FD int
	// Key starts the line.
	Key  string
	seen int64
}

// grew reports whether the counter has grown since the last call.
func (c *Counter) grew() bool {
	if c.Key == "" {
		return false
	}
	var text [512]byte
	n, _ := unix.Pread(c.FD, text[:], 0)
	for line := range bytes.Lines(text[:max(n, 0)]) {
		if rest, found := bytes.CutPrefix(line, []byte(c.Key+" ")); found {
			before := c.seen
			c.seen, _ = strconv.ParseInt(string(bytes.TrimSpace(rest)), 10, 64)
			return c.seen > before
		}
	}
	return false
}

// blameRefusal finds the command that is to blame if the kernel has killed a process or refused a fork since the
// last call. failed is a command that has just failed, or zero.
func (a *Arbiter) blameRefusal(failed protocol.ProcessID) verdict {
	switch {
	case a.Kernel.OOMKills.grew():
		return verdict{a.victim(failed), policy.QuotaMemory}
	case a.Kernel.RefusedForks.grew():
		now := a.survey(false)
		// The threads that filled the budget have gone with the command that failed.
		if failed != 0 && now.sum(threadsOf) < a.Kernel.Processes/2 {
			return verdict{failed, policy.QuotaProcesses}
		}
		for id, before := range a.last {
			now[id] = holding{threads: max(before.threads, now[id].threads)}
		}
		return verdict{now.largest(threadsOf), policy.QuotaProcesses}
	}
	return verdict{}
}

// victim returns the command of the process that the kernel has killed, which the kernel does not name. It is zero if
// that process came and went between two surveys.
func (a *Arbiter) victim(failed protocol.ProcessID) protocol.ProcessID {
	if _, alive := a.last[a.Kernel.steered]; alive {
		return a.Kernel.steered
	} else if failed != 0 {
		return failed
	}
	// The victim needs a moment to give up its memory.
	time.Sleep(busyInterval)
	now, lost := a.survey(false), survey{}
	for id, before := range a.last {
		for pid, resident := range before.resident {
			if resident > 0 && now[id].resident[pid] <= resident/2 {
				lost[id] = holding{memory: lost[id].memory + resident}
			}
		}
	}
	if len(lost) == 0 && len(now) == 1 {
		return now.largest(memoryOf)
	}
	return lost.largest(memoryOf)
}

// steer has the kernel choose its victim from the command that holds most. By itself it takes the largest process,
// which may be a server, while a build's many small ones use up the budget.
func (a *Arbiter) steer(files int64) {
	k, target := &a.Kernel, protocol.ProcessID(0)
	if ranked := a.last.ranked(memoryOf); len(ranked) > 1 && k.Memory > 0 {
		free := k.Memory - files - a.last.sum(memoryOf)
		// No other command can overtake the first, or there is no time left to find out.
		if a.last[ranked[0]].memory > a.last[ranked[1]].memory+free || free < k.Memory/8 {
			target = ranked[0]
		}
	}
	if k.steered != target {
		k.adjust(a.last[k.steered], string(a.Proc.read("1", "oom_score_adj")))
	}
	const preferred = "1000" // OOM_SCORE_ADJ_MAX
	if k.steered = target; !k.adjust(a.last[target], preferred) {
		k.steered = 0
	}
}

// adjust sets the OOM score of a command's processes, and reports whether it could.
func (k *Kernel) adjust(h holding, score string) (done bool) {
	for pid := range h.resident {
		if fd, err := unix.Openat(k.WritableProc, strconv.Itoa(pid)+"/oom_score_adj", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
			_, err = unix.Write(fd, []byte(score))
			done = done || err == nil
			unix.Close(fd)
		}
	}
	return done
}
