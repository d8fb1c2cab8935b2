// Package foreground runs a sandbox as a shell runs a command: signals, job control
// and the terminal reach it as if there were no sandbox. Unlike the runner, it takes
// over the signals of the whole process.
package foreground

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/plain"
	"github.com/sbxc/sbxc/runner"
)

// job is one sandbox in the foreground.
type job struct {
	sandbox *runner.Sandbox
	// relay is nil unless the workload has the terminal.
	relay     *relay
	signals   chan os.Signal
	continued chan os.Signal
	suspended chan struct{}
	// held are messages that wait until the terminal is the caller's again.
	held []string
}

// Run runs a command on this process's standard streams, and prints the sandbox's
// own messages on standard error.
func Run(ctx context.Context, b *bundle.Bundle, options runner.Options) (*runner.Result, error) {
	j := &job{signals: make(chan os.Signal, 16), continued: make(chan os.Signal, 1), suspended: make(chan struct{}, 1)}
	options.Stdin, options.Stdout, options.Stderr = os.Stdin, os.Stdout, os.Stderr
	var err error
	if j.relay, err = newRelay(&options); err != nil {
		return nil, &runner.StartError{Cause: runner.Refused, Err: err}
	}
	started := make(chan struct{})
	theirs := options.Notify
	options.Notify = func(e runner.Event) {
		if j.notify(e, started); theirs != nil {
			theirs(e)
		}
	}
	// Catching signals starts a thread, which need not hold up the launch.
	listening := make(chan struct{})
	go func() { j.listen(); close(listening) }()
	j.sandbox, err = runner.Start(ctx, b, options)
	close(started)
	<-listening
	if err != nil {
		j.relay.close()
		return nil, err
	}
	j.relay.begin()
	result := j.wait()
	j.relay.close()
	for _, message := range j.held {
		fmt.Fprintln(os.Stderr, message)
	}
	if result.Message != "" {
		fmt.Fprintln(os.Stderr, "sbxc: stopped:", plain.Line(result.Message))
	}
	return result, nil
}

func (j *job) notify(e runner.Event, started chan struct{}) {
	if e.Kind == runner.Suspended {
		select {
		case j.suspended <- struct{}{}:
		default:
		}
		return
	}
	if e.Kind != runner.Warning && e.Kind != runner.Denied && e.Kind != runner.Quarantined {
		return
	}
	message := fmt.Sprintf("sbxc: %s: %s", e.Kind, plain.Line(e.Message))
	select {
	case <-started:
		if j.relay != nil {
			j.held = append(j.held, message)
			return
		}
	default:
	}
	fmt.Fprintln(os.Stderr, message)
}

func (j *job) listen() {
	caught := []os.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}
	// Under nohup these stay ignored, for the workload too.
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			caught = append(caught, s)
		}
	}
	// With the relay, Ctrl-Z is a byte for the workload's terminal, and the signal must
	// stay free to stop this process.
	if j.relay == nil {
		caught = append(caught, syscall.SIGTSTP)
	}
	signal.Notify(j.signals, caught...)
}

func (j *job) wait() *runner.Result {
	ended := make(chan *runner.Result, 1)
	go func() { ended <- j.sandbox.Wait() }()
	asked := false
	for {
		select {
		case result := <-ended:
			return result
		case s := <-j.signals:
			asked = asked || s == syscall.SIGTSTP
			j.forward(s.(syscall.Signal))
		case <-j.suspended:
			if asked || j.relay != nil {
				j.suspend()
			}
			asked = false
		}
	}
}

func (j *job) forward(s syscall.Signal) {
	switch s {
	case syscall.SIGWINCH:
		if j.relay != nil {
			j.relay.resize()
			return
		}
		fallthrough
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP:
		// A terminal sends these to the whole group.
		j.sandbox.SignalGroup(s)
	default:
		j.sandbox.Signal(s)
	}
}

// suspend stops this process because the command has stopped, so that the caller's
// shell takes the terminal back, and wakes the command when this process is woken.
func (j *job) suspend() {
	signal.Notify(j.continued, syscall.SIGCONT)
	defer signal.Stop(j.continued)
	j.relay.pause()
	if j.relay != nil {
		// The terminal did not send Ctrl-Z to the rest of the caller's job.
		_ = syscall.Kill(0, syscall.SIGTSTP)
	} else {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	select {
	case <-j.continued:
	// The kernel does not stop a job that no shell could continue.
	case <-time.After(200 * time.Millisecond):
	}
	j.relay.resume()
	j.sandbox.SignalGroup(syscall.SIGCONT)
}
