// Package foreground runs a sandbox as a shell runs a command: signals, job control
// and the terminal reach it as if there were no sandbox. Unlike the runner, it takes
// over the signals of the whole process.
package foreground

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Workload is a command that has started. Its methods are those of a [runner.Sandbox].
type Workload interface {
	Wait() *runner.Result
	Ended() <-chan struct{}
	Signal(syscall.Signal)
	SignalGroup(syscall.Signal)
	AbandonOutput()
}

// job is one sandbox in the foreground.
type job struct {
	// sandbox is set once started is closed.
	sandbox Workload
	started chan struct{}
	// relay is nil unless the workload has the terminal.
	relay     *relay
	signals   *Signals
	suspended chan struct{}
	// promptLock is held by the prompt that is using the terminal. It is a channel, so that a
	// wait for it can be cancelled.
	promptLock chan struct{}
	// outputMu is held while something is written to the caller's terminal.
	outputMu sync.Mutex

	mu sync.Mutex
	// While buffering is set, sbxc's own messages go to buffered, and are printed once the
	// workload no longer has the terminal.
	buffering bool
	buffered  []string
	// fixes holds the edits that have been suggested, each of which is printed once.
	fixes map[string]bool
	// hint is printed only if the command fails.
	hint string
	// ended is set once the workload has exited.
	ended bool
	// prompts is cancelled, through interrupt, by a signal that interrupts the open prompts.
	prompts   context.Context
	interrupt context.CancelFunc
}

// Run runs a command on this process's standard streams, and prints the sandbox's own messages
// on standard error. options.Stdout may be another file, and options.Review may call [Ask].
func (s *Signals) Run(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	return s.run(ctx, b, options, false)
}

// RunInteractive is like [Signals.Run], but options.Approve may call [Ask] too. The workload never gets the
// caller's terminal, so it can neither read an answer nor overwrite a prompt.
func (s *Signals) RunInteractive(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	return s.run(ctx, b, options, true)
}

func (s *Signals) run(ctx context.Context, b *bundle.Bundle, options runner.Options, interactive bool) (*runner.Result, error) {
	if err := s.check(); err != nil {
		return nil, &runner.StartError{Cause: runner.Refused, Err: err}
	}
	j := newJob(s)
	stdout, given := options.Stdout.(*os.File)
	if !given {
		stdout = os.Stdout
	}
	options.Stdin, options.Stdout, options.Stderr = os.Stdin, stdout, os.Stderr
	options.BeforeStderr = messages.flush
	var err error
	if wantsRelay(stdout, interactive) {
		if j.relay, err = newRelay(&options, stdout, &j.outputMu); err != nil {
			return nil, &runner.StartError{Cause: runner.Refused, Err: err}
		}
	}
	if interactive {
		j.pauseOutputDuringPrompts(&options, stdout)
	}
	j.intercept(&options)
	return j.run(ctx, func(ctx context.Context) (Workload, error) { return runner.Start(ctx, b, options) })
}

func newJob(s *Signals) *job {
	j := &job{fixes: map[string]bool{}, started: make(chan struct{}), signals: s, suspended: make(chan struct{}, 1), promptLock: make(chan struct{}, 1)}
	j.prompts, j.interrupt = context.WithCancel(context.Background())
	return j
}

// run starts the workload, and passes signals and the terminal on to it until it has ended.
func (j *job) run(ctx context.Context, start func(context.Context) (Workload, error)) (_ *runner.Result, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j.catchSignals()
	launched, early := make(chan struct{}), make(chan []os.Signal)
	go func() { early <- j.collectLaunchSignals(launched, cancel) }()
	j.sandbox, err = start(ctx)
	close(launched)
	pending := <-early
	if err != nil {
		if i := slices.IndexFunc(pending, terminates); i >= 0 {
			j.signals.requestExit(pending[i])
		}
		close(j.started)
		j.finish()
		return nil, err
	}
	j.mu.Lock()
	j.buffering = j.relay != nil
	j.mu.Unlock()
	j.relay.start()
	close(j.started)
	result := j.wait(pending)
	if j.hint != "" && result.Exit != 0 {
		fmt.Fprintln(Stderr, j.hint)
	}
	if result.Message != "" {
		fmt.Fprintln(Stderr, "sbxc: stopped:", plain.Line(result.Message))
	}
	return result, nil
}

// intercept wraps the caller's callbacks, so that the job sees each event and controls each
// prompt.
func (j *job) intercept(options *runner.Options) {
	notify, approve, review := options.Notify, options.Approve, options.Review
	options.Notify = func(e runner.Event) {
		if j.notify(e); notify != nil {
			notify(e)
		}
	}
	if approve != nil {
		options.Approve = func(ctx context.Context, access policy.Access) bool {
			ctx, done := j.promptContext(ctx)
			defer done()
			return approve(ctx, access)
		}
	}
	if review != nil {
		options.Review = func(ctx context.Context, changes []runner.Change) bool {
			ctx, done := j.promptContext(ctx)
			defer done()
			j.finish()
			return review(ctx, changes)
		}
	}
}

func (j *job) notify(e runner.Event) {
	switch e.Kind {
	case runner.Suspended:
		select {
		case j.suspended <- struct{}{}:
		default:
		}
	case runner.Warning, runner.Denied:
		j.mu.Lock()
		defer j.mu.Unlock()
		lines := []string{fmt.Sprintf("sbxc: %s: %s", e.Kind, plain.Line(e.Message))}
		if e.Fix != "" && !j.fixes[e.Fix] {
			j.fixes[e.Fix], lines = true, append(lines, "sbxc: to allow "+plain.Line(e.Access.String()+": "+e.Fix))
		}
		switch isChange := e.Access.Verb == policy.Write || e.Access.Verb == policy.Delete; {
		// Many programs look for a route only to learn their own address.
		case e.Kind == runner.Denied && e.Access.Verb == "" && e.Lookup == "":
			j.hint = lines[0]
		case !j.buffering:
			fmt.Fprintln(Stderr, strings.Join(lines, "\n"))
		case !isChange || !j.relay.interject(lines):
			j.buffered = append(j.buffered, lines...)
		}
	}
}

// finish restores the terminal after the workload has exited, and prints the buffered
// messages.
func (j *job) finish() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended {
		return
	}
	j.relay.close(j.signals.exitRequested)
	for _, message := range j.buffered {
		fmt.Fprintln(Stderr, message)
	}
	j.ended, j.buffering = true, false
}
