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
			sandbox := &backend.Sandbox{Launch: launch, Root: s.root, Workload: workload, Handles: handles}
			s.commands, err = registry.Named(launch.Backend.Name).Open(sandbox, report)
		}
		if err != nil {
			report(&protocol.Report{Failed: protocol.FailureOf(err)})
			status <- 1
			return
		}
		report(&protocol.Report{Started: s.describeGuards()})
		go func() {
			ended := superviseSession(s, channel)
			os.Stderr.Close()
			report(&protocol.Report{Ended: ended})
			status <- 0
		}()
		s.commands.Serve()
	})
	return <-status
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
func superviseSession(s *session, channel *protocol.Channel) *protocol.Ended {
	causes := make(chan endCause, 1)
	end := func(cause endCause) {
		select {
		case causes <- cause:
		default:
		}
	}
	proc, limits := watchdog.Proc(s.root.Proc), s.launch.Watchdog
	go func() { followSessionOrders(s, channel); end(endCause{}) }()
	if s.launch.Timeout > 0 {
		time.AfterFunc(s.launch.Timeout, func() { end(endCause{quota: policy.QuotaTimeout}) })
	}
	if limits != (protocol.Watchdog{}) {
		go func() { end(endCause{quota: watchdog.Watch(proc, s.root.Scratch, limits)}) }()
	}
	go func() { end(endCause{fault: (<-s.failed).Error()}) }()
	finishDisk := watchDisk(s.disk, end)

	cause := <-causes
	s.commands.Stop()
	ended := &protocol.Ended{Quota: cause.quota, Fault: cause.fault}
	if ended.Reaped = killRemaining(proc); !ended.Reaped {
		ended.Status = syscall.WaitStatus(unix.SIGKILL)
		return ended
	}
	finishDisk()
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
		default:
			s.commands.Order(order, descriptors)
		}
	}
}
