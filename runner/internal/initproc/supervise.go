package initproc

import (
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// run is a workload that has started.
type run struct {
	*sandbox
	command int
	proc    watchdog.Proc
	began   time.Time

	mu    sync.Mutex
	ended protocol.Ended
	// settled says that the cause of the end is known.
	settled bool
}

// supervise returns once the workload is gone, and that has been reported.
func (s *sandbox) supervise(command int) {
	r := &run{sandbox: s, command: command, proc: watchdog.Proc(s.root.Proc), began: time.Now()}
	started := &protocol.Started{}
	if s.guard != nil {
		started.Masked = s.guard.Masked()
	}
	s.report(protocol.Report{Started: started})
	guarded := r.watch()
	status := r.awaitCommand()
	if watchdog.LeftTooMany(r.proc, r.launch.Watchdog) {
		r.settle(policy.QuotaProcesses, "")
	}
	r.settle("", "")
	r.killRest()
	fault := guarded()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended.Status = syscall.WaitStatus(status); fault != nil {
		r.ended.Fault = fault.Error()
	}
	r.hearGuest(&r.ended)
	r.account(&r.ended)
	s.report(protocol.Report{Ended: &r.ended})
}

// watch starts all that can end a workload. The function that it gives waits for the
// guards' last work, and says whether they held.
func (r *run) watch() func() error {
	go r.obey()
	if r.launch.Timeout > 0 {
		time.AfterFunc(r.launch.Timeout, func() { r.end(policy.QuotaTimeout, "") })
	}
	if r.launch.Watchdog != (protocol.Watchdog{}) {
		go func() { r.end(watchdog.Watch(r.proc, r.root.Scratch, r.launch.Watchdog), "") }()
	}
	if r.guard == nil {
		return func() error { return nil }
	}
	done := make(chan error, 1)
	go func() {
		err := r.guard.Watch()
		if err != nil {
			r.end("", err.Error())
		}
		done <- err
	}()
	return func() error {
		r.guard.Finish()
		err := <-done
		if err == nil && r.journal != nil {
			// An empty journal asks nothing of a later run.
			_ = r.journal.Truncate(0)
		}
		return err
	}
}

// obey carries out the supervisor's orders. Its death is the order to end.
func (r *run) obey() {
	for {
		order, _, err := protocol.Receive[protocol.Order](r.channel)
		switch {
		case err != nil || order.End:
			r.end("", "")
			return
		case order.Group:
			// A signal for a process that has just ended is no error.
			_ = unix.Kill(-r.command, order.Signal)
		default:
			_ = unix.Kill(r.command, order.Signal)
		}
	}
}

// settle records why the workload ends, unless that is known already.
func (r *run) settle(quota policy.QuotaName, fault string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.settled {
		r.settled, r.ended.Quota, r.ended.Fault = true, quota, fault
	}
}

func (r *run) end(quota policy.QuotaName, fault string) {
	r.settle(quota, fault)
	_ = unix.Kill(r.command, unix.SIGKILL)
}
