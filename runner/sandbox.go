package runner

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/cgroup"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
)

// endPatience is how long init gets to end the workload before it is killed itself.
const endPatience = 10 * time.Second

// Sandbox is a running command and all that confines it.
type Sandbox struct {
	bundle  *bundle.Bundle
	policy  *policy.Policy
	options Options
	began   time.Time
	events  eventLog

	plan        *resolve.Plan
	guest       *protocol.Guest
	init        *initProcess
	cgroups     *cgroup.Group
	journal     *os.File
	streams     streams
	network     network
	programs    kernelPrograms
	admission   admission
	tracing     tracing
	staging     stagingArea
	enforcement Enforcement

	mu sync.Mutex
	// stopped is why the supervisor ended the run, if it did.
	stopped  *stop
	backstop *time.Timer

	done   chan struct{}
	result Result
}

// stop is a reason for ending a run.
type stop struct {
	cause   Cause
	quota   policy.QuotaName
	message string
}

// Wait waits until the command has ended and nothing of the sandbox is left.
func (s *Sandbox) Wait() *Result {
	<-s.done
	return &s.result
}

// Signal sends a signal to the command.
func (s *Sandbox) Signal(signal syscall.Signal) { s.init.order(protocol.Order{Signal: signal}) }

// SignalGroup sends a signal to the command's process group, as a terminal does.
func (s *Sandbox) SignalGroup(signal syscall.Signal) {
	s.init.order(protocol.Order{Signal: signal, Group: true})
}

// stop ends the run. The first reason given is the one reported.
func (s *Sandbox) stop(reason stop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		s.stopped = &reason
		s.backstop = time.AfterFunc(endPatience, s.init.kill)
		s.init.order(protocol.Order{End: true})
	}
}

// overQuota returns the reason for ending a run that reached a quota.
func (s *Sandbox) overQuota(name policy.QuotaName) stop {
	reason := stop{cause: OverQuota, quota: name}
	subject := string(name)
	switch name {
	case policy.QuotaTimeout:
		reason.cause, subject = TimedOut, "time"
	case policy.QuotaFileSize:
		subject = "a file"
	}
	reason.message = fmt.Sprintf("%s reached %s", subject, s.policy.DescribeQuota(name))
	return reason
}

func (s *Sandbox) supervise(ctx context.Context) {
	defer close(s.done)
	cancel := func() { s.stop(stop{cause: Cancelled, message: context.Cause(ctx).Error()}) }
	forget := context.AfterFunc(ctx, cancel)
	unwatch := s.watchCgroups()
	ended := s.awaitEnd()
	// A context that ends as the command starts has init killed, which is then no fault.
	if !forget() {
		cancel()
	}
	unwatch()
	s.result.Usage = Usage{Wall: time.Since(s.began), User: ended.User, System: ended.System, PeakMemory: ended.PeakMemory}
	if peak := s.cgroups.PeakMemory(); peak > 0 {
		s.result.Usage.PeakMemory = peak
	}
	exceeded := s.cgroups.Exceeded()
	s.release()
	s.conclude(ended, exceeded)
	s.result.Enforcement = s.enforcement
	s.settleStage(ctx)
	s.closeStage()
	s.events.fill(&s.result)
}

// awaitEnd reads init's reports until the workload is gone.
func (s *Sandbox) awaitEnd() *protocol.Ended {
	for {
		report, _, err := protocol.Receive[protocol.Report](s.init.channel)
		switch {
		case err != nil:
			return &protocol.Ended{Fault: "the sandbox's init was killed"}
		case report.Suspended:
			s.events.emit(Suspended, "the command has stopped")
		case report.Traced != nil:
			s.traced(report.Traced)
		case report.Quarantined != nil:
			s.quarantined(*report.Quarantined, "during the run")
		case report.Ended != nil:
			return report.Ended
		}
	}
}

func (s *Sandbox) quarantined(q protocol.Quarantine, when string) {
	path := policy.Path(q.Path)
	if s.plan != nil {
		path = s.plan.Layout.Abbreviate(q.Path)
	}
	s.events.emit(Quarantined, fmt.Sprintf("%s appeared %s and is now %s (%s)", path, when, q.To, q.Rule))
}

// conclude decides the cause and the status of a run that has ended.
func (s *Sandbox) conclude(ended *protocol.Ended, exceeded policy.QuotaName) {
	s.mu.Lock()
	reason := stop{cause: Exited}
	if s.stopped != nil {
		reason = *s.stopped
		s.backstop.Stop()
	}
	s.stopped = &reason
	s.mu.Unlock()

	switch {
	case ended.Fault != "" && reason.cause == Exited:
		reason = stop{cause: Fault, message: ended.Fault}
	case reason.cause != Exited:
	case exceeded != "":
		reason = s.overQuota(exceeded)
	case ended.Quota != "":
		reason = s.overQuota(ended.Quota)
	case ended.Status.Signaled():
		reason.cause = Signalled
	}
	s.result.Cause, s.result.Quota, s.result.Message = reason.cause, reason.quota, reason.message
	s.result.Exit = map[Cause]int{
		Exited: ended.Status.ExitStatus(), Signalled: 128 + int(ended.Status.Signal()),
		TimedOut: ExitTimeout, OverQuota: ExitQuota, Cancelled: 128 + int(syscall.SIGKILL), Fault: ExitRefused,
	}[reason.cause]
	if reason.cause == Exited && s.result.Exit != 0 {
		s.hintAtFailure(ended)
	}
}

// release ends whatever of the sandbox exists, and frees it.
func (s *Sandbox) release() {
	if s.init != nil {
		s.init.end()
	}
	s.closeNetwork()
	s.closePrograms()
	defer s.checkOut()
	s.streams.close()
	if s.cgroups != nil {
		if err := s.cgroups.Remove(); err != nil {
			s.events.warn("%v; a later run removes it", err)
		}
	}
	if s.journal != nil {
		s.closeJournal()
	}
}

// closeJournal does the work that init left undone, if it was killed, and removes the journal.
func (s *Sandbox) closeJournal() {
	defer s.journal.Close()
	if err := masks.Settle(s.journal, func(q protocol.Quarantine) { s.quarantined(q, "during the run") }); err != nil {
		s.events.warn("cannot look for new protected files (%v); the next run tries again", err)
	}
}
