package cgroup

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// The oom_kill counter includes the victims of every OOM killer: the host's, an ancestor cgroup's and
// the cgroup's own. This file tells them apart.

// peakSlack is how far below its limit a cgroup's peak can be when a charge fails.
const peakSlack = 1 << 20

// OOMKills returns the number of the sandbox's processes that an OOM killer has killed, for any reason.
func (g *Group) OOMKills() int64 {
	return g.memoryCounter("memory.oom_control", "memory.events", "oom_kill ")
}

// ranOutOfMemory reports whether an allocation has failed at the sandbox's own limit.
func (g *Group) ranOutOfMemory() bool {
	dir := g.dirOf(Memory)
	if dir == g.Unified {
		return readCounter(dir.Path, "memory.events", "oom ") > 0
	}
	// Cgroup v1 has no such counter. Its event rules out the host's OOM killer, and the peak an ancestor's.
	// The peak alone proves little, because the page cache reaches the limit too.
	peak := max(g.PeakMemory(), readCounter(dir.Path, "memory.memsw.max_usage_in_bytes", ""))
	return peak+peakSlack >= readCounter(dir.Path, "memory.limit_in_bytes", "") && (g.oomEvent == nil || g.oomEvent.fired())
}

// oomEvent is an eventfd that cgroup v1 signals when a cgroup or one of its ancestors is out of memory.
type oomEvent struct{ fd int }

// newOOMEvent returns nil if the kernel has no cgroup.event_control, as with PREEMPT_RT.
func newOOMEvent(dir string) *oomEvent {
	control, err := open(dir, "memory.oom_control", unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer unix.Close(control)
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	if write(dir, "cgroup.event_control", fmt.Sprint(fd, control)) != nil {
		unix.Close(fd)
		return nil
	}
	return &oomEvent{fd}
}

func (e *oomEvent) fired() bool {
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(e.fd), Events: unix.POLLIN}}, 0); err != unix.EINTR { //nolint:errorlint // a bare errno
			return ready > 0
		}
	}
}

func (e *oomEvent) close() {
	if e != nil {
		unix.Close(e.fd)
	}
}
