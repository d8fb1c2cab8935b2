package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/cgroup"
	"github.com/sbxc/sbxc/runner/internal/host/ebpf"
	"github.com/sbxc/sbxc/runner/internal/host/initclient"
	"github.com/sbxc/sbxc/runner/internal/host/network"
	"github.com/sbxc/sbxc/runner/internal/host/pool"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/host/refusal"
	"github.com/sbxc/sbxc/runner/internal/host/tracelog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/streams"
	"github.com/sbxc/sbxc/runner/internal/workspace"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// session is a sandbox without its commands. It owns the namespaces, the mounts, the egress
// proxy and the budgets. A [Sandbox] runs one process in it, and a [Session] any number.
type session struct {
	config      *config
	events      *eventLog
	router      *router
	startTime   time.Time
	enforcement Enforcement
	mode        workspace.Mode
	approvals   *approvals

	// guardedLinks are needed to judge staged changes where no write broker runs.
	guardedLinks []protocol.GuardedLink

	// awaitExpiry waits until the runs that can no longer be undone have been removed.
	awaitExpiry func()

	drain uploadDrain

	// The parts, in the order in which open creates them. Each can be closed while it is nil.
	slots      pool.Slots
	backstop   *ebpf.Backstop
	init       *initclient.Client
	stopper    *stopper
	quotas     *quota.Quotas
	plan       *resolve.Plan
	backend    protocol.Backend
	brokerLock *workspace.BrokerLock
	gitSurvey  *workspace.GitSurvey
	workspace  *workspace.Workspace
	undoLog    *workspace.UndoLog
	network    *network.Network
}

// openSession creates everything that the supervisor holds. Init then waits for its launch.
func openSession(ctx context.Context, c *config, events *eventLog) (*session, error) {
	s := &session{config: c, events: events, router: newRouter(events), mode: writeMode(c), enforcement: Enforcement{LandlockABI: c.landlockABI}}
	s.approvals = newApprovals(ctx, c, s.router)
	if err := s.open(ctx); err != nil {
		s.teardown()
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) open(ctx context.Context) (err error) {
	c := s.config
	if s.slots, err = pool.Acquire(ctx, c.policy, c.stateDir, c.Tenant, s.events.warn); err != nil {
		return err
	}
	// The wait for a pool is no part of the run's time.
	s.startTime = time.Now()
	s.backstop = ebpf.NewBackstop(c.bundle.EBPF)
	s.awaitExpiry = workspace.Recover(c.stateDir, s.events.warn)
	// Init takes a while to make its namespaces and start, so the policy is resolved meanwhile.
	resolved := make(chan error, 1)
	go func() { resolved <- s.resolve() }()
	if s.init, err = initclient.Start(); err == nil {
		s.stopper = &stopper{init: s.init}
		s.quotas, err = quota.New(quota.Request{
			Policy: c.policy, Budget: c.backend.Budget, Strict: c.Strict, Terminal: c.Terminal,
			PerCommand: c.takesOrders && c.backend.Traits().FileServerRoot == "",
			Cgroup:     cgroup.Request{Settings: c.bundle.Cgroup.Files, Parent: c.CgroupParent, Init: s.init.PID(), Unified: s.backstop != nil},
		})
	}
	if err := errors.Join(<-resolved, err); err != nil {
		return err
	}
	s.events.warn(s.quotas.Warning)
	if err := s.admit(); err != nil {
		return err
	}
	s.prepareBroker()
	if err := checkDiskQuota(c, s.plan, s.events); err != nil {
		return err
	}
	if s.workspace, err = workspace.New(s.plan, c.stateDir, s.mode, s.events.warn); err != nil {
		return err
	}
	if s.gitSurvey, err = workspace.ServeGitSurvey(s.plan); err != nil {
		return err
	}
	if err := s.prepareUndo(); err != nil {
		return err
	}
	if staged := s.workspace.Staged; staged != nil {
		staged.Watch(func(err error) { s.stopper.kill(stopReason{cause: Fault, message: err.Error()}) })
	}
	s.network, err = network.New(ctx, network.Request{Bundle: c.bundle, Plan: s.plan, Image: c.RootFS, Hosts: c.Resolve, Warn: s.events.warn, Proxy: proxyConfig(c, s.router, s.approvals, s.stopper)})
	return err
}

// prepareBroker decides how changes to guarded grants are judged: by the write broker, or where none
// can run, when the staged writes are applied.
func (s *session) prepareBroker() {
	c := s.config
	if s.plan.Guards == nil {
		return
	}
	for _, warning := range workspace.FileSystemWarnings(s.plan) {
		s.events.warn(warning)
	}
	err := broker.Unavailable()
	switch s.plan.Guards.Broker = err == nil; {
	case !s.plan.HasGuardedWrites():
	case err != nil && s.mode == workspace.Direct:
		s.events.warn(fmt.Sprintf("the write broker cannot run here (%v), so the writes are staged, and applied without the protected paths when the command ends", err))
		s.mode = workspace.Unbrokered
	case err == nil:
		deniesChmod := slices.ContainsFunc(c.policy.Syscalls.Deny, func(rule policy.SyscallRule) bool {
			return slices.ContainsFunc([]string{"chmod", "fchmod", "fchmodat", "fchmodat2"}, rule.Covers)
		})
		if s.plan.Guards.Setgid = s.plan.Guards.BrokerWrites && !deniesChmod; s.plan.Guards.Setgid {
			c.seccomp = broker.AdmitSetgid(c.seccomp)
		}
		if s.brokerLock, err = workspace.OpenBrokerLock(c.stateDir); err != nil {
			s.events.warn(fmt.Sprintf("protect and deny may not hold against two sandboxes that share this workspace (%v); set XDG_STATE_HOME to a directory that can be written", err))
		}
	}
}

// prepareUndo has the changes recorded: by the broker, or when the staged writes are applied.
func (s *session) prepareUndo() error {
	header, err := describeForUndo(s.config, s.plan)
	if header != nil && s.workspace.Staged != nil {
		s.workspace.Staged.KeepForUndo(header, s.events.warn)
	} else if header != nil {
		s.undoLog, err = workspace.OpenUndoLog(s.config.stateDir, header)
	}
	return err
}

func writeMode(c *config) workspace.Mode {
	switch {
	case c.DryRun:
		return workspace.DryRun
	case c.Review != nil:
		return workspace.Review
	}
	return workspace.Direct
}

func (s *session) resolve() (err error) {
	s.plan, err = resolvePlan(s.config)
	return err
}

// admit lets the caller and the back end refuse the resolved policy.
func (s *session) admit() (err error) {
	c := s.config
	if c.Admit != nil {
		if err := c.Admit(newResolution(s.plan)); err != nil {
			return err
		}
	}
	for _, warning := range s.plan.Warnings {
		s.events.warn(warning)
	}
	s.backend.Name = c.backend.Traits().Name
	s.backend.Config, err = checkBackend(c, s.plan, c.program(), s.events.warn)
	return err
}

// start sends init the session and a process, and waits until the command is running. Without a process, it waits
// until init takes orders.
func (s *session) start(ctx context.Context, p *process) error {
	launch, err := s.describe(p)
	if err != nil {
		return err
	}
	descriptors := slices.Concat(s.quotas.Descriptors(), s.brokerLock.Descriptors(), s.gitSurvey.Descriptors(), s.undoLog.Descriptors())
	var stdio []int
	if p != nil {
		descriptors, stdio = append(descriptors, p.streams.Descriptors()...), p.streams.FDs()
	}
	if err := s.init.Launch(launch, descriptors); err != nil {
		return err
	}
	// The kernel verifies the eBPF programs while init builds the sandbox.
	s.enforce(stdio)
	s.init.Order(protocol.Order{Proceed: true})
	if p != nil {
		p.streams.Start(streams.Limits{
			OutputQuota:  func() { s.stopper.stop(quotaReached(s.config.policy, policy.QuotaOutput)) },
			InputTooLong: func(message string) { s.stopper.stop(stopReason{cause: OverQuota, message: message}) },
		})
	}
	// While init builds the sandbox, the supervisor removes the cgroups that dead runs left.
	s.quotas.Cgroups.RemoveStale()
	return s.awaitStart(ctx, p)
}

// describe completes a process, which may be nil, and returns the message that launches it.
func (s *session) describe(p *process) (*protocol.Launch, error) {
	c, plan := s.config, s.plan
	var spec protocol.Process
	if p != nil {
		p.spec.ID, p.spec.Dir = 1, plan.Layout.Workspace
		p.spec.Env = newSessionEnv(c, plan, s.network, workspace.CopyGitIncludes(plan, c.getenv("XDG_CONFIG_HOME"))).list
		s.events.warn(plan.AddCommand(p.command()))
		spec = p.spec
	}
	plan.AddCgroups(s.quotas.Cgroups.Mounts())
	if p != nil && p.streams.TerminalPath != "" {
		plan.AddConsole(p.streams.TerminalPath)
	}
	launch := &protocol.Launch{Process: spec, Session: protocol.Session{
		UID: os.Geteuid(), GID: os.Getegid(), MapToRoot: c.backend.Traits().MapToRoot, Backend: s.backend,
		Files: plan.Files, Guards: plan.Guards, Undo: s.undoLog.Header(), Network: s.network.Plan(), Seccomp: c.seccomp, Watchdog: s.quotas.Watchdog, PerCommand: s.quotas.PerCommand, Approver: c.Approve != nil,
		Linger:    s.quotas.Cgroups.InScope,
		Timeout:   time.Duration(quota.Limit(c.policy, policy.QuotaTimeout)),
		OpenFiles: uint64(quota.Limit(c.policy, policy.QuotaOpenFiles)),
		FileSize:  uint64(quota.Limit(c.policy, policy.QuotaFileSize)),
		Disk:      quota.Limit(c.policy, policy.QuotaDisk),
	}}
	launch.Files.WritableProc = launch.PerCommand != nil && launch.PerCommand.Memory > 0
	if c.traced() {
		launch.Trace = &protocol.Trace{Successes: c.Observe != nil}
		p.trace = tracelog.New(tracelog.Config{Decider: plan.Decider, Search: refusal.Search{Inside: plan.Path, Host: filepath.SplitList(c.getenv("PATH"))}, HasProxy: s.network != nil, Denied: s.events.deny})
		if c.Observe != nil {
			p.trace.Observe = func(o tracelog.Observation) { c.Observe(Observation(o)) }
		}
	}
	return launch, c.backend.Prepare(launch)
}

// enforce attaches the eBPF programs, and records which mechanisms enforce the policy.
func (s *session) enforce(stdio []int) {
	s.enforcement.Quotas, s.enforcement.CgroupProblem = map[policy.QuotaName]Enforcer{}, s.quotas.CgroupProblem
	for name, enforcer := range s.quotas.Enforcers {
		s.enforcement.Quotas[name] = Enforcer(enforcer)
	}
	if traits := s.config.backend.Traits(); !traits.Native {
		s.enforcement.Runtime = traits.Name
	}
	if unified := s.quotas.Cgroups.Unified; unified != nil {
		denied := func(access policy.Access, reason string) { s.router.of(0).deny(access, reason) }
		var err error
		if s.enforcement.EBPF, err = s.backstop.Attach(unified.Path, s.plan, stdio, denied); err != nil {
			s.events.warn(fmt.Sprintf("cannot attach the eBPF programs, which only repeat other layers, so the run continues: %v", err))
		}
	}
}

// awaitStart reads init's reports until the command is running.
func (s *session) awaitStart(ctx context.Context, p *process) error {
	// The command may be running before init says so, and an error would claim that it never ran.
	const reportDelay = 250 * time.Millisecond
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(reportDelay):
			s.init.Kill()
		}
	})()
	for {
		switch report, descriptors, err := s.init.Receive(); {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case report.Failed != nil && report.Failed.Stage == protocol.StageLookup:
			return s.plan.ExplainMissing(p.command())
		case report.Failed != nil && report.Failed.Stage == protocol.StageExec:
			return s.plan.ExplainExec(p.command(), report.Failed)
		case report.Failed != nil:
			return initclient.Explain(report.Failed)
		case s.handleReport(p, report):
		case report.Network:
			if err := s.network.Serve(descriptors); err != nil {
				return err
			}
		case report.Started != nil:
			s.guardedLinks = report.Started.Links
			for _, warning := range workspace.MaskWarnings(s.plan, report.Started) {
				s.events.warn(warning)
			}
			return nil
		}
	}
}

func (s *session) signal(p *process, signal syscall.Signal, group bool) {
	s.drain.interrupt(signal)
	s.init.Order(protocol.Order{Process: p.spec.ID, Signal: signal, Group: group})
}

// wait waits until a process has ended, and stops it if the context ends or a cgroup has had to
// enforce a quota.
func (s *session) wait(ctx context.Context, p *process) *protocol.Ended {
	ended := s.waitWith(ctx, func() *protocol.Ended { return s.awaitEnd(p) })
	// Init holds the terminal and the overlays of staged writes until it has exited.
	if s.config.ReapLater && ended.Reaped && !p.spec.Terminal && s.workspace.Staged == nil {
		s.init.CloseInBackground()
	}
	return ended
}

// waitWith watches the context and the cgroups while a function reads init's reports.
func (s *session) waitWith(ctx context.Context, read func() *protocol.Ended) *protocol.Ended {
	cancel := func() { s.stopper.stop(cancelledBy(ctx)) }
	forgetContext := context.AfterFunc(ctx, cancel)
	stopWatching := s.quotas.Watch(func(name policy.QuotaName) { s.stopper.stop(quotaReached(s.config.policy, name)) })
	ended := read()
	// A context that ends just as the command starts kills init, which is then no fault.
	if !forgetContext() {
		cancel()
	}
	stopWatching()
	if s.quotas.Cgroups.InScope {
		defer s.init.Kill()
	}
	ended.PeakMemory = cmp.Or(s.quotas.Cgroups.PeakMemory(), ended.PeakMemory)
	if s.quotas.PerCommand != nil {
		return ended
	}
	ended.Quota = cmp.Or(s.quotas.Cgroups.Exceeded(), ended.Quota)
	if ended.Quota != policy.QuotaMemory && s.quotas.Cgroups.OOMKills() > 0 {
		s.events.warn(killedFromOutside)
	}
	return ended
}

const killedFromOutside = "the kernel killed a process because the machine, or a cgroup above the sandbox's, ran out of memory; the sandbox was within quota.memory"

// awaitEnd reads init's reports until the process has ended.
func (s *session) awaitEnd(p *process) *protocol.Ended {
	for {
		switch report, _, err := s.init.Receive(); {
		case err != nil:
			return &protocol.Ended{Fault: "the sandbox's init was killed"}
		case s.handleReport(p, report):
		case report.Process != p.spec.ID:
		case report.Suspended:
			s.events.announce(Event{Kind: Suspended, Message: "the command has stopped"})
		case report.Traced != nil:
			p.trace.Add(report.Traced)
		case report.Ended != nil:
			return report.Ended
		}
	}
}

// handleReport reports whether it has dealt with a report, which it does for those about the session.
func (s *session) handleReport(p *process, report *protocol.Report) bool {
	switch {
	case report.Refused != nil:
		if s.refusedIn(s.router.of(report.Process), report.Refused); p != nil && p.trace != nil {
			p.trace.Reported(report.Refused.Path)
		}
	case report.Question != nil:
		access := policy.Access{Verb: report.Question.Verb, Path: s.plan.Layout.Abbreviate(report.Question.Path)}
		s.approvals.askInBackground(access, func(approved bool) { s.init.Order(protocol.Order{Answers: true, Approved: approved}) })
	case len(report.Tracked) > 0:
		s.events.warn(workspace.TrackedBlankWarning(s.plan, report.Tracked))
	case report.Tries != nil:
		s.router.of(report.Process).denyTries(report.Tries)
	case report.Warning != "" && report.Process != 0:
		s.router.of(report.Process).warn(report.Warning)
	case report.Warning != "":
		s.events.warn(report.Warning)
	default:
		return false
	}
	return true
}

func (s *session) refused(r *protocol.Refused) { s.refusedIn(s.events, r) }

func (s *session) refusedIn(events *eventLog, r *protocol.Refused) {
	access := policy.Access{Verb: r.Verb, Path: s.plan.Layout.Abbreviate(r.Path)}
	events.denyWithFix(access, r.Reason, func() string {
		switch {
		case s.config.Suggest == nil || r.NoEdit:
			return ""
		case r.Fix != "":
			return r.Fix
		case r.Instead != "":
			return s.config.Suggest(policy.Access{Verb: policy.Write, Path: s.plan.Layout.Abbreviate(r.Instead)})
		}
		return s.config.Suggest(access)
	})
}

// drainUploads waits for the uploads of a command that exited, and was neither stopped nor killed.
func (s *session) drainUploads(ctx context.Context, ended *protocol.Ended) {
	if s.network != nil && ended.Status.Exited() && ended.Quota == "" && ended.Fault == "" {
		// A connection that still waits for approval will not get it.
		s.approvals.close()
		s.drain.wait(ctx, s.network, s.config.policy, s.startTime)
	}
}

func (s *session) usage(ended *protocol.Ended) Usage {
	return Usage{Wall: time.Since(s.startTime), User: ended.User, System: ended.System, PeakMemory: ended.PeakMemory}
}

// teardown ends whatever of the sandbox exists. Only the staged writes remain.
func (s *session) teardown() {
	s.init.Close()
	s.approvals.close()
	s.undoLog.Close(s.events.warn)
	s.network.Close()
	s.backstop.Close()
	if err := s.quotas.Close(); err != nil {
		s.events.warn(fmt.Sprintf("%v; a later run removes it", err))
	}
	s.brokerLock.Close()
	s.gitSurvey.Close()
	s.slots.Close()
}

// reviewChanges lists the staged writes after teardown, and applies them if the mode or a review says so.
func (s *session) reviewChanges(ctx context.Context) []Change {
	staged := s.workspace.Staged
	if staged == nil {
		return nil
	}
	changes := staged.Changes()
	guards, apply := s.plan.Guards, func() { staged.Apply(changes) }
	if guards != nil && !guards.Broker {
		judgeChanges(ctx, s.plan, s.guardedLinks, s.approvals, changes, s.refused)
	}
	if guards != nil && guards.Git != nil {
		check := func() { staging.CheckGitRules(guards.Git, s.plan.Tree, changes, guards.Broker, s.refused) }
		if s.mode != workspace.Unbrokered {
			check()
		}
		apply = func() {
			// Git's rules hold only if no other sandbox changes the tree between the check and the changes.
			defer workspace.ExcludeBrokers(s.config.stateDir)()
			check()
			staged.Apply(changes)
		}
	}
	switch {
	case len(changes) == 0:
	// A run that was cancelled keeps its writes, as it does with a broker.
	case s.mode == workspace.Unbrokered:
		apply()
		warnOfUnapplied(s.events, describeChanges(s.plan.Layout, changes))
		return nil
	case s.mode == workspace.Review && ctx.Err() == nil && s.config.Review(ctx, describeChanges(s.plan.Layout, changes)):
		apply()
	}
	return describeChanges(s.plan.Layout, changes)
}

// close discards the staged writes. It is the last call on a session.
func (s *session) close() {
	s.workspace.Close()
	if s.awaitExpiry != nil {
		s.awaitExpiry()
	}
}
