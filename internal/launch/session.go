//go:build linux

package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// SessionOptions are what may differ between the sessions of one [Launcher]. An empty value keeps the launcher's.
type SessionOptions struct {
	Workspace, Tenant string
	Labels            audit.Labels
	Ports             runner.PortMode
	// Deny lists more of the host's paths that the session must not reach.
	Deny []string
	// Notify gets the events that belong to no running command. It must not block.
	Notify func(runner.Event)
}

// Session is a sandbox whose commands and file calls are recorded in the audit log. It is safe for concurrent use.
type Session struct {
	// ID is the session's id in the audit log.
	ID string
	// Policy is the policy as it was compiled.
	Policy *policy.Policy
	// Resolution is the policy as the session enforces it.
	Resolution *runner.Resolution
	Started    time.Time

	sandbox *runner.Session
	audit   *audit.Session

	// recording counts the commands whose last record is not yet written. closing stops it from growing.
	mu        sync.Mutex
	closing   bool
	recording sync.WaitGroup

	done   chan struct{}
	result Result
	err    error
}

// Open opens a session, which ends with the context. Without an approver's command, every access that needs approval is denied.
func (l *Launcher) Open(ctx context.Context, o SessionOptions) (*Session, error) {
	if err := o.Labels.Check(); err != nil {
		return nil, err
	}
	s := &Session{ID: audit.NewRunID(), Policy: l.Policy(), Started: time.Now(), done: make(chan struct{})}
	options, config, approver := l.options, l.audit, l.newApprover(nil)
	options.ID, options.Args, options.Ports, options.Notify = s.ID, nil, o.Ports, o.Notify
	options.Workspace, options.Tenant = cmp.Or(o.Workspace, options.Workspace), cmp.Or(o.Tenant, options.Tenant)
	options.Deny = slices.Concat(options.Deny, o.Deny)
	config.Labels = audit.Labels{}
	maps.Copy(config.Labels, o.Labels)
	maps.Copy(config.Labels, l.audit.Labels)
	if l.approver != "" {
		options.Approve = approver.Approve
	}
	options.Admit = func(resolution *runner.Resolution) error {
		s.Resolution = resolution
		approver.Bind(resolution)
		return l.boundary.check(resolution)
	}
	options.Suggest = func(access policy.Access) string { return fixFor(s.Resolution.Decider, access, options.Approve != nil) }

	ctx, stop := context.WithCancelCause(ctx)
	var err error
	if s.audit, err = config.OpenSession(l.bundle, l.digest(), &options, stop); err == nil {
		if s.sandbox, err = runner.Open(ctx, l.bundle, options); err != nil {
			err = s.audit.Close(nil, err)
		}
	}
	if err != nil {
		stop(nil)
		return nil, err
	}
	go func() {
		defer close(s.done)
		defer stop(nil)
		s.result = Result{s.ID, s.sandbox.Wait()}
		s.mu.Lock()
		s.closing = true
		s.mu.Unlock()
		s.recording.Wait()
		s.err = s.audit.Close(s.result.Result, nil)
	}()
	return s, nil
}

// begin writes the first record of a command or a file call. The caller must then call s.recording.Done.
func (s *Session) begin(id string, mode audit.Mode, args []string, labels audit.Labels) (*audit.Recording, error) {
	s.mu.Lock()
	closing := s.closing
	if !closing {
		s.recording.Add(1)
	}
	s.mu.Unlock()
	if closing && s.result.Message != "" {
		return nil, fmt.Errorf("%w: %s", runner.ErrSessionEnded, s.result.Message)
	} else if closing {
		return nil, runner.ErrSessionEnded
	}
	recording, err := s.audit.Begin(id, mode, args, labels)
	if err != nil {
		s.recording.Done()
	}
	return recording, err
}

// Process is a command of a session that has started.
type Process struct {
	*runner.Process
	// Run is the command's id in the audit log, and for sbxc undo.
	Run string

	done chan struct{}
	err  error
}

// Exec starts a command, as [runner.Session.Exec] does, and chooses its ID. [audit.NotStarted] turns an error into a result.
func (s *Session) Exec(ctx context.Context, command runner.Command, labels audit.Labels) (*Process, error) {
	p := &Process{Run: audit.NewRunID(), done: make(chan struct{})}
	recording, err := s.begin(p.Run, "", command.Args, labels)
	if err != nil {
		return nil, err
	}
	command.ID, command.Notify = p.Run, recording.Notifier(command.Notify)
	if p.Process, err = s.sandbox.Exec(ctx, command); err != nil {
		defer s.recording.Done()
		return nil, recording.Refuse(err)
	}
	go func() {
		defer close(p.done)
		defer s.recording.Done()
		result := p.Process.Wait()
		p.err = recording.Finish(result)
		addFixes(s.Resolution.Decider, result.Denials)
	}()
	return p, nil
}

// Wait returns the command's result once its last record is written. The error says that the record was lost.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return Result{p.Run, p.Process.Wait()}, p.err
}

// Done is closed when [Process.Wait] would return.
func (p *Process) Done() <-chan struct{} { return p.done }

// FileCall lets a function make one call of [runner.Files], and records it under the name of its operation. It returns
// the call's id in the audit log, and for sbxc undo.
func (s *Session) FileCall(operation string, paths []string, call func(runner.Files) error) (run string, err error) {
	files := s.sandbox.Files()
	files.ID = audit.NewRunID()
	recording, err := s.begin(files.ID, audit.FileMode, append([]string{operation}, paths...), nil)
	if err != nil {
		return "", err
	}
	defer s.recording.Done()
	files.Notify = recording.Notifier(nil)
	result, start := &runner.Result{Cause: runner.Exited}, time.Now()
	if err = call(files); err != nil {
		result.Exit, result.Message = 1, err.Error()
	}
	result.Usage.Wall = time.Since(start)
	if lost := recording.Finish(result); lost != nil {
		err = errors.Join(err, lost)
	}
	return files.ID, err
}

// Workspace returns the real path of the workspace.
func (s *Session) Workspace() string { return s.sandbox.Workspace() }

// Port returns the host's address for a port of network.listen.
func (s *Session) Port(port uint16) (netip.AddrPort, error) { return s.sandbox.Port(port) }

// Dial connects to a port of network.listen.
func (s *Session) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return s.sandbox.Dial(ctx, port)
}

// Close ends the session, and then waits as [Session.Wait] does.
func (s *Session) Close() (Result, error) {
	s.sandbox.Close()
	return s.Wait()
}

// Wait waits until nothing of the session is left. The error says that its last record was lost.
func (s *Session) Wait() (Result, error) {
	<-s.done
	return s.result, s.err
}

// Done is closed when [Session.Wait] would return.
func (s *Session) Done() <-chan struct{} { return s.done }
