package runner

import (
	"context"
	"errors"
	"syscall"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/runner/internal/streams/redact"
)

// Load reads a bundle directory, and refuses one that is altered, incomplete or of a
// newer format.
func Load(dir string) (*bundle.Bundle, error) { return bundle.Read(dir) }

// Redact masks the credentials in a text, by the rules that output.redact uses. The
// messages of events are not masked, and may quote the workload.
func Redact(text string) string { return redact.Text(text) }

// Run is [Start] and then [Sandbox.Wait].
func Run(ctx context.Context, b *bundle.Bundle, options Options) (*Result, error) {
	sandbox, err := Start(ctx, b, options)
	if err != nil {
		return nil, err
	}
	return sandbox.Wait(), nil
}

// Sandbox is a running command and all that confines it: a session with one process.
type Sandbox struct {
	session *session
	process *process

	ended, done chan struct{}
	result      Result
}

// Start starts a command in a new sandbox. The end of the context ends the run. An
// error is a [*StartError].
func Start(ctx context.Context, b *bundle.Bundle, options Options) (*Sandbox, error) {
	sandbox, err := start(ctx, b, options)
	if err != nil {
		return nil, startErrorOf(err)
	}
	go sandbox.supervise(ctx)
	return sandbox, nil
}

func start(ctx context.Context, b *bundle.Bundle, options Options) (*Sandbox, error) {
	if !initialised.Load() {
		return nil, errors.New("runner.Init was not called; call it first in main")
	} else if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c, err := newConfig(b, options)
	if err != nil {
		return nil, err
	}
	events := newEventLog(options.Notify)
	// The process comes first, so that input which is refused costs no sandbox.
	p, err := newProcess(ctx, c, events)
	if err != nil {
		return nil, err
	}
	s, err := openSession(ctx, c, events)
	if err != nil {
		p.close()
		return nil, err
	}
	if err := s.start(ctx, p); err != nil {
		s.teardown()
		p.close()
		s.close()
		return nil, err
	}
	return &Sandbox{session: s, process: p, ended: make(chan struct{}), done: make(chan struct{})}, nil
}

// supervise waits for the process, closes the session, and completes the result.
func (sb *Sandbox) supervise(ctx context.Context) {
	defer close(sb.done)
	s, p, result := sb.session, sb.process, &sb.result
	ended := s.wait(ctx, p)
	// A signal that is sent once Ended is closed must find the drain interruptible.
	drainCtx, cancel := s.drain.begin(ctx)
	defer cancel()
	close(sb.ended)
	s.drainUploads(drainCtx, ended)
	result.Usage = s.usage(ended)
	s.teardown()
	// Copying the last output can still reach the output quota, so the cause is decided after it.
	p.close()
	p.conclude(result, ended, s.stopper.finish(), s.plan)
	result.Usage.Upload, result.Usage.Download = s.network.Traffic()
	result.Enforcement = s.enforcement
	result.Changes = s.reviewChanges(ctx)
	s.close()
	s.events.fill(result)
}

// Wait waits until the command has ended and nothing of the sandbox is left.
func (sb *Sandbox) Wait() *Result {
	<-sb.done
	return &sb.result
}

// Ended is closed when the command has ended. [Sandbox.Wait] may then still wait for uploads, for the
// reader of the output, or for a review.
func (sb *Sandbox) Ended() <-chan struct{} { return sb.ended }

// AbandonOutput limits the wait for the reader of the last output to a second. What is left then is dropped,
// with a warning, and a write that is blocked may outlast [Sandbox.Wait].
func (sb *Sandbox) AbandonOutput() { sb.process.streams.Abandon() }

// Signal sends a signal to the command.
func (sb *Sandbox) Signal(signal syscall.Signal) { sb.session.signal(sb.process, signal, false) }

// SignalGroup sends a signal to the command's process group, as a terminal does.
func (sb *Sandbox) SignalGroup(signal syscall.Signal) { sb.session.signal(sb.process, signal, true) }
