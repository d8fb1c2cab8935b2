// Package foreground runs a sandbox as a shell runs a command: signals, job control
// and the terminal reach it as if there were no sandbox. Unlike the runner, it takes
// over the signals of the whole process.
package foreground

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// job is one sandbox in the foreground.
type job struct {
	// sandbox is set once started is closed.
	sandbox *runner.Sandbox
	started chan struct{}
	// relay is nil unless the workload has the terminal.
	relay     *relay
	signals   chan os.Signal
	suspended chan struct{}
	// turn is held by the question that has the terminal.
	turn chan struct{}
	// showing is held while something is written to the caller's terminal.
	showing sync.Mutex

	mu sync.Mutex
	// holding keeps messages in held until the terminal is the caller's again.
	holding bool
	held    []string
	// ended says that the workload is gone.
	ended bool
	// calm ends at a signal that interrupts a question.
	calm      context.Context
	interrupt context.CancelFunc
}

// Run runs a command on this process's standard streams, and prints the sandbox's
// own messages on standard error. The options' Stdout may name another file, and their
// Review may call [Ask].
func Run(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	return run(ctx, b, options, false)
}

// RunAsking is [Run] for options whose Approve calls [Ask] too. The workload never holds
// the caller's terminal, so it can neither read an answer nor write over a question.
func RunAsking(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	return run(ctx, b, options, true)
}

func run(ctx context.Context, b *bundle.Bundle, options runner.Options, asks bool) (*runner.Result, error) {
	j := &job{started: make(chan struct{}), signals: make(chan os.Signal, 16), suspended: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	j.calm, j.interrupt = context.WithCancel(context.Background())
	stdout, given := options.Stdout.(*os.File)
	if !given {
		stdout = os.Stdout
	}
	options.Stdin, options.Stdout, options.Stderr = os.Stdin, stdout, os.Stderr
	var err error
	if wantsRelay(stdout, asks) {
		if j.relay, err = newRelay(&options, stdout, &j.showing); err != nil {
			return nil, &runner.StartError{Cause: runner.Refused, Err: err}
		}
	}
	if asks {
		j.holdOutputDuringQuestions(&options, stdout)
	}
	j.intercept(&options)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	j.catchSignals()
	launched, early := make(chan struct{}), make(chan []os.Signal)
	go func() { early <- j.listen(launched, cancel) }()
	j.sandbox, err = runner.Start(ctx, b, options)
	close(launched)
	pending := <-early
	if err != nil {
		close(j.started)
		j.end()
		return nil, err
	}
	j.mu.Lock()
	j.holding = j.relay != nil
	j.mu.Unlock()
	j.relay.begin()
	close(j.started)
	result := j.wait(pending)
	j.end()
	if result.Message != "" {
		fmt.Fprintln(os.Stderr, "sbxc: stopped:", plain.Line(result.Message))
	}
	return result, nil
}

// intercept puts the job between the runner and the caller's callbacks.
func (j *job) intercept(options *runner.Options) {
	notify, approve, review := options.Notify, options.Approve, options.Review
	options.Notify = func(e runner.Event) {
		if j.notify(e); notify != nil {
			notify(e)
		}
	}
	if approve != nil {
		options.Approve = func(ctx context.Context, access policy.Access) bool {
			ctx, done := j.question(ctx)
			defer done()
			return approve(ctx, access)
		}
	}
	if review != nil {
		options.Review = func(ctx context.Context, changes []runner.Change) bool {
			ctx, done := j.question(ctx)
			defer done()
			j.end()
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
	case runner.Warning, runner.Denied, runner.Quarantined:
		message := fmt.Sprintf("sbxc: %s: %s", e.Kind, plain.Line(e.Message))
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.holding {
			j.held = append(j.held, message)
		} else {
			fmt.Fprintln(os.Stderr, message)
		}
	}
}

// end returns the terminal back once the workload is gone, and prints what was held.
func (j *job) end() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended {
		return
	}
	j.relay.close()
	for _, message := range j.held {
		fmt.Fprintln(os.Stderr, message)
	}
	j.ended, j.holding = true, false
}
