package initproc

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// serveSession runs a session whose commands come as orders, and returns init's exit status.
func serveSession(channel *protocol.Channel, launch *protocol.Launch, descriptors protocol.Descriptors) int {
	report := func(r *protocol.Report, descriptors ...protocol.Descriptor) {
		// If the supervisor is gone, the reader of orders notices.
		_ = protocol.Send(channel, r, descriptors...)
	}
	status := make(chan int)
	// The commands inherit the broker's filter and their Landlock domain from one thread, so that thread builds the session.
	onOtherThread(func() {
		workload := confine.WorkloadOf(launch)
		s, err := buildSession(channel, launch, descriptors, nil)
		if err == nil {
			handles := confine.Handles{Landlock: s.rules.FD, CgroupDir: descriptors.One(protocol.CgroupDir), CgroupTasks: descriptors.All(protocol.CgroupTasks)}
			sandbox := &backend.Sandbox{Launch: launch, Root: s.root, Workload: workload, Handles: handles, AdaptFilter: s.adaptFilter}
			s.commands, err = registry.Named(launch.Backend.Name).Open(sandbox, s.completing(report))
		}
		if err != nil {
			report(&protocol.Report{Failed: protocol.FailureOf(err)})
			status <- 1
			return
		}
		report(&protocol.Report{Started: s.describeGuards()})
		watchBudgets := prepareBudgets(s, descriptors)
		go func() {
			ended := superviseSession(s, channel, watchBudgets)
			os.Stderr.Close()
			report(&protocol.Report{Ended: ended})
			linger(launch, ended)
			status <- 0
		}()
		s.commands.Serve()
	})
	return <-status
}

// completing returns a reporter that adds to a command's end what only init knows. It gets one report at a time.
func (s *session) completing(report backend.Reporter) backend.Reporter {
	var addressTries uint64
	return func(r *protocol.Report, descriptors ...protocol.Descriptor) {
		if r.Gone || r.Failed != nil {
			s.undo.end(r.Process)
		}
		if r.Ended == nil {
			report(r, descriptors...)
			return
		}
		s.undo.flushWarnings()
		failed := r.Ended.Status != 0
		if failed && r.Ended.Quota == "" && scratchIsFull(s) {
			r.Ended.Reached = policy.QuotaScratch
		}
		if before := addressTries; !hasEgress(s.launch.Network) {
			// The kernel counts the tries of all commands together, so only a failure points at this one.
			if addressTries = netns.AddressTries(s.root.Proc); addressTries > before && failed {
				report(&protocol.Report{Process: r.Process, Tries: &protocol.NetworkTries{Address: true}})
			} else if addressTries > before {
				report(&protocol.Report{Tries: &protocol.NetworkTries{Address: true}})
			}
		}
		report(r, descriptors...)
	}
}

// onOtherThread runs a function in the background, locked to a thread that is not the main one.
func onOtherThread(run func()) {
	go func() {
		if runtime.LockOSThread(); unix.Gettid() != unix.Getpid() {
			run()
			return
		}
		onOtherThread(run)
		select {}
	}()
}

// superviseSession enforces the session's limits until it is ended, kills every command, and returns the outcome.
func superviseSession(s *session, channel *protocol.Channel, watchBudgets func() policy.QuotaName) *protocol.Ended {
	causes := make(chan endCause, 1)
	end := func(cause endCause) {
		select {
		case causes <- cause:
		default:
		}
	}
	go func() { followSessionOrders(s, channel); end(endCause{}) }()
	if s.launch.Timeout > 0 {
		time.AfterFunc(s.launch.Timeout, func() { end(endCause{quota: policy.QuotaTimeout}) })
	}
	if watchBudgets != nil {
		go func() { end(endCause{quota: watchBudgets()}) }()
	}
	go func() { end(endCause{fault: (<-s.failed).Error()}) }()
	if remote, ok := s.commands.(backend.Remote); ok {
		go func() {
			guest := remote.AwaitEnd()
			end(endCause{quota: guest.Quota, fault: guest.Fault, lost: guest.Lost})
		}()
	}
	finishDisk := watchDisk(s.disk, end)

	cause := <-causes
	s.commands.Stop()
	ended := &protocol.Ended{Quota: cause.quota, Fault: cause.fault, Lost: cause.lost}
	if ended.Reaped = killRemaining(watchdog.Proc(s.root.Proc)); !ended.Reaped {
		ended.Status = syscall.WaitStatus(unix.SIGKILL)
		return ended
	}
	finishDisk()
	s.resolver.Flush()
	if err := s.finishGuards(); err != nil {
		ended.Fault = err.Error()
	}
	addUsage(ended)
	return ended
}

// followSessionOrders returns at the order to end, or at the supervisor's death.
func followSessionOrders(s *session, channel *protocol.Channel) {
	for {
		switch order, descriptors, err := protocol.Receive[protocol.Order](channel); {
		case err != nil || order.End:
			return
		case order.Answers:
			s.approvals.Answer(order.Approved)
		case order.FindPort != 0:
			go func() {
				_ = protocol.Send(channel, &protocol.Report{Process: s.ownerOfPort(unix.SOCK_STREAM, order.FindPort), FoundPort: true})
			}()
		default:
			if order.Start != nil {
				s.undo.begin(order.Start)
			}
			s.commands.Order(order, descriptors)
		}
	}
}
