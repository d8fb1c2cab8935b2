package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/initclient"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/streams"
)

// Process is a command of a [Session] that has started.
type Process struct {
	commands *dispatcher
	handle   *handle
	pipes    *streams.Pipes
	events   *eventLog

	mu sync.Mutex
	// stopped is the first reason for which the supervisor ended the command.
	stopped stopReason

	done   chan struct{}
	result Result
}

// exec starts a command, and returns once it is running.
func exec(ctx context.Context, d *dispatcher, env *sessionEnv, c Command) (*Process, error) {
	if err := cmp.Or(checkCommand(c), context.Cause(ctx)); err != nil {
		return nil, err
	}
	p := &Process{commands: d, events: newEventLog(c.Notify), done: make(chan struct{})}
	spec := &protocol.Process{Args: c.Args, Dir: inWorkspace(d.plan.Layout, c.Dir), Env: env.with(c.Env, p.events.warn), Terminal: c.Terminal != nil}
	if spec.Terminal {
		spec.Size = protocol.Size(*c.Terminal)
		// A guest with a kernel of its own is paused as a whole, which its terminals do not notice.
		if d.quotas.Watchdog.Millicores > 0 && d.quotas.PerCommand != nil && d.config.backend.Traits().Isolation == policy.Process {
			p.events.warn("quota.cpu is not enforced for a command with a terminal, because the sandbox has no CPU cgroup")
		}
	}
	var err error
	p.pipes, err = streams.OpenPipes(ctx, streams.Request{
		Policy: d.config.policy, Args: c.Args, Env: c.Env,
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Terminal: spec.Terminal,
		InputHashed: func(digest string) { p.events.announce(Event{Kind: InputHashed, Message: digest}) },
	}, &d.outputBytes)
	if err != nil {
		return nil, err
	}
	if p.handle, err = d.register(p.events, c.ID, c.Args[0]); err != nil {
		p.pipes.Close()
		return nil, err
	}
	startTime, stopWatching := time.Now(), p.watch(ctx, c.Timeout)
	spec.ID, spec.Undo = p.handle.id, p.handle.undo
	d.init.Start(spec, p.pipes.Descriptors())
	// A kill that was ordered before the start found nothing.
	if p.reason().cause != "" {
		d.kill(p.handle)
	}
	if err = <-p.handle.started; err == nil && spec.Terminal {
		if err = p.pipes.Attach(p.handle.master, func() { d.awaitResizes(p.handle) }); err != nil {
			d.kill(p.handle)
		}
	}
	if err != nil {
		stopWatching()
		p.pipes.Close()
		return nil, explainStart(d, spec, err)
	}
	p.pipes.Start(streams.Limits{
		OutputQuota:  func() { d.stopper.stop(quotaReached(d.config.policy, policy.QuotaOutput)) },
		InputTooLong: func(message string) { p.stop(stopReason{cause: OverQuota, message: message}) },
	})
	go p.supervise(ctx, startTime, stopWatching)
	return p, nil
}

func checkCommand(c Command) error {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	for name, value := range c.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || hasNUL(value) {
			return fmt.Errorf("%q is not a variable's name, or its value holds a NUL byte", name)
		}
	}
	switch {
	case len(c.Args) == 0 || c.Args[0] == "":
		return errors.New("there is no command to run")
	case slices.ContainsFunc(c.Args, hasNUL) || hasNUL(c.Dir):
		return errors.New("an argument or the directory holds a NUL byte, which no program can receive")
	case c.Timeout < 0:
		return errors.New("a timeout cannot be negative; leave it out for none")
	}
	return nil
}

// inWorkspace returns an absolute path. It keeps each .., which follows the links before it.
func inWorkspace(layout policy.Layout, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(layout.Workspace+"/"+name, "/")
}

func explainStart(d *dispatcher, spec *protocol.Process, err error) error {
	failure, ok := errors.AsType[*protocol.Failure](err)
	if !ok {
		return err
	}
	d.explaining.Lock()
	defer d.explaining.Unlock()
	program := spec.Args[0]
	if strings.Contains(program, "/") && !path.IsAbs(program) && spec.Dir != d.plan.Layout.Workspace {
		program, failure.Program = path.Join(spec.Dir, program), path.Join(spec.Dir, program)
	}
	switch failure.Stage {
	case protocol.StageLookup:
		return d.plan.ExplainMissing(program)
	case protocol.StageExec:
		return d.plan.ExplainExec(program, failure)
	case protocol.StageDirectory:
		return fmt.Errorf("cannot start in %s: %w", spec.Dir, failure.Errno)
	}
	return initclient.Explain(failure)
}

// watch has the command stopped at its timeout, or at the end of the context.
func (p *Process) watch(ctx context.Context, timeout time.Duration) (stop func()) {
	forget := context.AfterFunc(ctx, func() { p.stop(cancelledBy(ctx)) })
	if timeout == 0 {
		return func() { forget() }
	}
	timer := time.AfterFunc(timeout, func() {
		p.stop(stopReason{cause: TimedOut, message: fmt.Sprintf("time reached the command's timeout (%s)", timeout)})
	})
	return func() { forget(); timer.Stop() }
}

// stop ends a command that is running, with all that it started. It also stops waiting for a reader of its output.
func (p *Process) stop(reason stopReason) {
	// The reason comes first, since a command whose output is abandoned may end at once by SIGPIPE.
	defer p.pipes.Abandon()
	select {
	case <-p.handle.done:
		return
	default:
	}
	p.mu.Lock()
	p.stopped = cmp.Or(p.stopped, reason)
	p.mu.Unlock()
	p.commands.kill(p.handle)
}

func (p *Process) reason() stopReason {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped
}

func (p *Process) supervise(ctx context.Context, startTime time.Time, stopWatching func()) {
	defer close(p.done)
	d, h, result := p.commands, p.handle, &p.result
	<-h.done
	ended, stopped := h.ended, p.reason()
	// A writer that fails at the end of the same context can break the command's pipe before watch has acted.
	if ctx.Err() != nil && ended.Status != 0 && ended.Quota == "" {
		stopped = cmp.Or(stopped, cancelledBy(ctx))
	}
	if stopped.cause != "" {
		// The command may have exited by itself just before the order, and left processes behind.
		d.kill(h)
	}
	result.Usage = Usage{Wall: time.Since(startTime), User: ended.User, System: ended.System, PeakMemory: ended.PeakMemory}
	forget := context.AfterFunc(d.over, p.pipes.Abandon)
	if !p.pipes.Close() {
		p.events.warn("the end of the command's output was dropped, because nobody read it")
	}
	forget()
	stopWatching()
	h.sealed.Wait()
	// Copying the last output can still reach the output quota.
	if reason := d.stopper.current(); reason.quota == policy.QuotaOutput {
		stopped = cmp.Or(stopped, reason)
	}
	conclude(result, d.config.policy, ended, cmp.Or(stopped, h.sessionEnd))
	result.Enforcement = d.enforcement
	p.events.fill(result)
}

// Wait waits until the command has ended and its output has been delivered. What it has left in the background
// keeps running, and that output is dropped.
func (p *Process) Wait() *Result {
	<-p.done
	return &p.result
}

// Done is closed when [Process.Wait] would return.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the command and all that it started, even if the command itself has exited.
func (p *Process) Kill() {
	p.stop(stopReason{cause: Cancelled, message: "the command was killed"})
	p.commands.kill(p.handle)
}

// Signal sends a signal to the command.
func (p *Process) Signal(signal syscall.Signal) {
	p.commands.init.Order(protocol.Order{Process: p.handle.id, Signal: signal})
}

// SignalGroup sends a signal to the command's process group.
func (p *Process) SignalGroup(signal syscall.Signal) {
	p.commands.init.Order(protocol.Order{Process: p.handle.id, Signal: signal, Group: true})
}

// Resize changes the size of the command's terminal, if it has one. Input that comes after the call finds the new size.
func (p *Process) Resize(size TerminalSize) { p.commands.resize(p.handle, protocol.Size(size)) }
