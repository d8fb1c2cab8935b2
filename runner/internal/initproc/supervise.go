package initproc

import (
	"cmp"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// killTimeout is how long init tries to kill the workload one process at a time. After it
// init exits, which kills them all at once.
const killTimeout = 2 * time.Second

// supervise enforces the session's limits until the command has ended, kills what is left,
// and returns the outcome.
func supervise(s *session, p *process) *protocol.Ended {
	proc, limits := watchdog.Proc(s.root.Proc), s.launch.Watchdog
	go followOrders(s, p)
	if s.launch.Timeout > 0 {
		time.AfterFunc(s.launch.Timeout, func() { p.kill(endCause{quota: policy.QuotaTimeout}) })
	}
	if limits != (protocol.Watchdog{}) {
		go func() { p.kill(endCause{quota: watchdog.Watch(proc, s.root.Scratch, limits, s.pause)}) }()
	}
	go func() { p.kill(endCause{fault: (<-s.failed).Error()}) }()
	finishDisk := watchDisk(s.disk, p.kill)

	status := p.wait(s)
	finishDisk()
	if watchdog.ExceedsProcesses(proc, limits) {
		p.setCause(endCause{quota: policy.QuotaProcesses})
	}
	cause := p.setCause(endCause{})
	ended := &protocol.Ended{Status: syscall.WaitStatus(status), Quota: cause.quota, Fault: cause.fault}
	if ended.Reaped = killRemaining(proc); !ended.Reaped {
		ended.Status = syscall.WaitStatus(unix.SIGKILL)
		return ended
	}
	reportLastTries(s, p)
	if err := s.finishGuards(); err != nil {
		ended.Fault = err.Error()
	}
	if p.Outcome != nil && ended.Quota == "" && ended.Fault == "" {
		mergeOutcome(ended, p.Outcome())
	}
	addUsage(ended)
	addHints(ended, s, p.startTime)
	return ended
}

// followOrders carries out the supervisor's orders. Its death counts as the order to end.
func followOrders(s *session, p *process) {
	for {
		switch order, _, err := protocol.Receive[protocol.Order](p.channel); {
		case err != nil || order.End:
			p.kill(endCause{})
			return
		case order.Answers:
			s.approvals.Answer(order.Approved)
		case order.Process == p.workload.ID:
			p.signal(order.Signal, order.Group)
		}
	}
}

// killRemaining kills and reaps what the command left running, and reports whether all
// of it is gone.
func killRemaining(proc watchdog.Proc) bool {
	for deadline := time.Now().Add(killTimeout); ; {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return true
		case time.Now().After(deadline):
			return false
		case pid == 0:
			proc.SignalAll(unix.SIGKILL)
			time.Sleep(200 * time.Microsecond)
		}
	}
}

// mergeOutcome takes the status from a guest, and those quotas that a guest enforces.
func mergeOutcome(ended, guest *protocol.Ended) {
	switch {
	case guest == nil:
		return
	// A guest that was killed from outside is lost for a reason that the supervisor knows.
	case guest.Lost != "" && ended.Status.Signal() == unix.SIGKILL:
		return
	case guest.Lost != "" || guest.Fault != "":
		ended.Fault = cmp.Or(guest.Fault, guest.Lost)
		return
	}
	if ended.Status = guest.Status; guest.Reached == policy.QuotaScratch {
		ended.Reached = guest.Reached
	}
	if guest.Quota == policy.QuotaMemory || guest.Quota == policy.QuotaProcesses {
		ended.Quota = guest.Quota
		ended.Status = cmp.Or(ended.Status, syscall.WaitStatus(unix.SIGKILL))
	}
}

func addUsage(ended *protocol.Ended) {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) == nil {
		ended.User, ended.System = time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
		ended.PeakMemory = usage.Maxrss << 10
	}
}
