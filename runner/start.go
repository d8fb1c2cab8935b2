package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
)

// Start starts a command in a new sandbox. The end of the context ends the run. An
// error is a [*StartError].
func Start(ctx context.Context, b *bundle.Bundle, options Options) (*Sandbox, error) {
	s := &Sandbox{bundle: b, options: options, began: time.Now(), done: make(chan struct{})}
	s.events.notify = options.Notify
	if err := s.start(ctx); err != nil {
		s.release()
		s.closeStage()
		if _, typed := errors.AsType[*StartError](err); !typed {
			err = &StartError{Cause: Refused, Err: err}
		}
		return nil, err
	}
	go s.supervise(ctx)
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) (err error) {
	if err := s.admit(ctx); err != nil {
		return err
	}
	if err := s.checkIn(ctx); err != nil {
		return err
	}
	unified := s.loadPrograms()
	// Init takes a while to make its namespaces and start, so the planning goes on beside.
	planned := make(chan error, 1)
	go func() { planned <- s.planFiles() }()
	launch := s.newLaunch()
	if s.init, err = startInit(); err == nil {
		err = s.limit(launch, unified)
	}
	if err := errors.Join(<-planned, err); err != nil {
		return err
	}
	for _, step := range []func() error{
		s.fitLandlock, s.openStreams, s.prepareStage, s.attachPrograms,
		func() error { return s.prepareGuest(launch) },
		func() error { return s.prepareNetwork(ctx, launch) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	s.prepareTrace(launch)
	if err := protocol.Send(s.init.channel, launch, s.completeLaunch(launch)...); err != nil {
		return fmt.Errorf("the sandbox's init ended early (%w); %s", err, initAdvice)
	}
	s.streams.handedOver()
	s.cgroups.Sweep()
	return s.awaitStart(ctx)
}

// admit makes the checks that need no sandbox.
func (s *Sandbox) admit(ctx context.Context) error {
	switch {
	case !initialised.Load():
		return errors.New("runner.Init was not called; call it first in main")
	case s.bundle == nil || s.bundle.Manifest.Policy == nil:
		return errors.New("there is no bundle to run")
	case len(s.bundle.Seccomp[bundle.Arch(runtime.GOARCH)]) == 0:
		return fmt.Errorf("the bundle has no seccomp filter for %s", runtime.GOARCH)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	s.policy = s.bundle.Manifest.Policy
	if s.enforcement.LandlockABI = landlock.ABI(); s.enforcement.LandlockABI == 0 {
		return errors.New("this kernel has no Landlock; " + landlockFix)
	}
	if err := s.options.complete(); err != nil {
		return err
	}
	return s.chooseGuest()
}

func (s *Sandbox) planFiles() (err error) {
	env := caller(s.options.Env)
	journals := filepath.Join(env.dataDir(), "runs")
	// What a dead run left must be moved aside before this one takes it for the user's.
	if err := masks.Recover(journals, func(q protocol.Quarantine) { s.quarantined(q, "during a run that crashed") }); err != nil {
		return fmt.Errorf("cannot finish the work of a run that crashed: %w; check its workspace for new protected files, then remove that journal", err)
	}
	s.plan, err = resolve.Make(resolve.Request{
		Manifest: &s.bundle.Manifest, Home: env.get("HOME"), Workspace: s.options.Workspace, Data: env.dataDir(),
		Protect: s.options.Protect, Deny: s.options.Deny, AllowHome: s.options.AllowHome, Path: env.get("PATH"),
		MaskSockets: s.enforcement.LandlockABI < landlock.SocketABI || s.underVisor() && len(s.policy.Network.Sockets) > 0,
		AsRoot:      s.guest.OCI(), Image: s.options.RootFS,
	})
	if err != nil {
		return err
	}
	s.plan.CompareCommand(s.options.Args[0])
	for _, warning := range s.plan.Warnings {
		s.events.emit(Warning, warning)
	}
	if s.plan.CanQuarantine() {
		if s.journal, err = masks.NewJournal(journals); err != nil {
			s.events.warn("if this run crashes, no later one can quarantine what it left (%v); set XDG_STATE_HOME to a directory that can be written", err)
		}
	}
	return nil
}

func (s *Sandbox) newLaunch() *protocol.Launch {
	value := func(name policy.QuotaName) int64 { return limitOf(s.policy, name) }
	return &protocol.Launch{
		UID: os.Geteuid(), GID: os.Getegid(), Args: s.options.Args, Terminal: s.options.Terminal,
		Seccomp: s.bundle.Seccomp[bundle.Arch(runtime.GOARCH)], Timeout: time.Duration(value(policy.QuotaTimeout)),
		OpenFiles: uint64(value(policy.QuotaOpenFiles)), FileSize: uint64(value(policy.QuotaFileSize)),
	}
}

// completeLaunch adds what had to be planned, and returns the descriptors to send along.
func (s *Sandbox) completeLaunch(launch *protocol.Launch) []int {
	fds := s.streams.descriptors()
	if unified := s.cgroups.Unified; unified != nil {
		launch.Cgroup.Unified, fds = true, append(fds, unified.FD)
	}
	for _, directory := range s.cgroups.V1 {
		launch.Cgroup.Tasks, fds = launch.Cgroup.Tasks+1, append(fds, directory.FD)
	}
	if s.journal != nil {
		s.plan.Guards.Journal, fds = true, append(fds, int(s.journal.Fd()))
	}
	s.plan.AddCgroups(s.cgroups.Views())
	if s.streams.terminal != "" {
		s.plan.AddConsole(s.streams.terminal)
	}
	launch.Files, launch.Guards, launch.Dir = s.plan.Files, s.plan.Guards, s.plan.Layout.Workspace
	launch.Env = s.environment()
	return fds
}

// awaitStart reads init's reports until the command runs.
func (s *Sandbox) awaitStart(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.init.kill)()
	for {
		report, fds, err := protocol.Receive[protocol.Report](s.init.channel)
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return fmt.Errorf("the sandbox's init ended early (%w); %s", err, initAdvice)
		case report.Failed != nil:
			return s.explainFailure(report.Failed)
		case report.Network:
			if err := s.serveNetwork(fds); err != nil {
				return err
			}
		case report.Started != nil:
			s.warnOfOtherNames(report.Started.Masked)
			s.warnOfTracked(report.Started.Masked)
			return nil
		}
	}
}
