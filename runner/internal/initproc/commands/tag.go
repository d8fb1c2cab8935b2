package commands

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Tags tells which command a process belongs to, by the value of [confine.TagLimit].
type Tags struct {
	proc watchdog.Proc
	// hard is the hard limit. The tags count down from top, so that a program which reads one sees a vast limit.
	hard, top uint64
}

// NewTags must be called before the first command starts.
func NewTags(proc watchdog.Proc) (Tags, error) {
	var limit unix.Rlimit
	err := unix.Getrlimit(confine.TagLimit, &limit)
	return Tags{proc, limit.Max, min(limit.Max, 1<<62)}, os.NewSyscallError("getrlimit", err)
}

// setNext gives the next child of this process a tag. The filter on the thread lets through only a call that names a process.
func (t Tags) setNext(id protocol.ProcessID) error {
	return os.NewSyscallError("prlimit", unix.Prlimit(os.Getpid(), confine.TagLimit, &unix.Rlimit{Cur: t.top - uint64(id), Max: t.hard}, nil))
}

// Of returns the command of a process or a thread, or zero if that has exited or belongs to none.
func (t Tags) Of(pid int) protocol.ProcessID {
	var limit unix.Rlimit
	if unix.Prlimit(pid, confine.TagLimit, nil, &limit) != nil || limit.Cur >= t.top || t.top-limit.Cur > protocol.MaxProcessID {
		return 0
	}
	return protocol.ProcessID(t.top - limit.Cur)
}

// Members returns the processes of each command, including those that have exited and are not yet reaped.
func (t Tags) Members() map[protocol.ProcessID][]int {
	members := map[protocol.ProcessID][]int{}
	for _, pid := range t.proc.Workload() {
		if id := t.Of(pid); id != 0 {
			members[id] = append(members[id], pid)
		}
	}
	return members
}
