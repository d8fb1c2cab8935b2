//go:build linux

package rpc

import (
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

const (
	// maxQueuedEvents is how many events of a command may wait for the client.
	maxQueuedEvents = 256
	maxSignal       = 64
)

func (c *connection) exec(this *call, e Exec) (any, *Error) {
	if e.TimeoutMS < 0 || e.TimeoutMS > math.MaxInt64/int64(time.Millisecond) {
		return nil, errorf(CodeInvalidParams, "timeout_ms is out of range; leave it out for no timeout")
	}
	command := e.command(this)
	if e.Events {
		var stop func()
		command.Notify, stop = forwardEvents(this)
		defer stop()
	}
	process, err := c.session.Exec(this.ctx, command, e.Labels)
	if err != nil {
		close(this.started)
		return nil, startError(err)
	}
	this.process.Store(process)
	c.notify(MethodStarted, Started{this.id, process.Run})
	close(this.started)
	result, err := process.Wait()
	if err != nil {
		return nil, errorf(CodeInternal, "%v", err)
	}
	return Result{result, e.Labels}, nil
}

func (e Exec) command(streams *call) runner.Command {
	command := runner.Command{
		Dir: string(e.Dir), Env: map[string]string{}, Terminal: (*runner.TerminalSize)(e.Terminal),
		Timeout: time.Duration(e.TimeoutMS) * time.Millisecond,
	}
	for _, arg := range e.Args {
		command.Args = append(command.Args, string(arg))
	}
	for name, value := range e.Env {
		command.Env[name] = string(value)
	}
	if e.Stdin {
		command.Stdin = commandInput{streams}
	}
	switch {
	case e.DiscardOutput:
	case e.MergeOutput:
		command.Stdout = &outputStream{streams, Stdout}
		command.Stderr = command.Stdout
	default:
		command.Stdout, command.Stderr = &outputStream{streams, Stdout}, &outputStream{streams, Stderr}
	}
	return command
}

// forwardEvents returns a function that queues an event for the client without blocking. stop sends the rest.
func forwardEvents(c *call) (notify func(runner.Event), stop func()) {
	queue, done := make(chan *Event, maxQueuedEvents), make(chan struct{})
	go func() {
		defer close(done)
		for event := <-queue; event != nil; event = <-queue {
			c.client.notify(MethodEvent, event)
		}
	}()
	return func(e runner.Event) {
		select {
		case queue <- &Event{c.id, e.Kind, e.Message, e.Access, e.Lookup, e.Fix, e.Unlisted}:
		default:
		}
	}, func() { queue <- nil; <-done }
}

// withProcess calls a function with a running command.
func (c *connection) withProcess(id ID, use func(*launch.Process)) *Error {
	target, failure := c.find(id)
	if failure != nil {
		return failure
	}
	process := target.process.Load()
	if process == nil {
		return errorf(CodeNoCall, "call %d is not a command that has started", id)
	}
	use(process)
	return nil
}

func (c *connection) signal(s Signal) (any, *Error) {
	if s.Signal < 1 || s.Signal > maxSignal {
		return nil, errorf(CodeInvalidParams, "%d is not a signal; give a number from 1 to %d", s.Signal, maxSignal)
	}
	return nil, c.withProcess(s.Call, func(p *launch.Process) {
		if s.Group {
			p.SignalGroup(syscall.Signal(s.Signal))
		} else {
			p.Signal(syscall.Signal(s.Signal))
		}
	})
}

func (c *connection) resize(r Resize) (any, *Error) {
	return nil, c.withProcess(r.Call, func(p *launch.Process) { p.Resize(runner.TerminalSize(r.Size)) })
}

func (c *connection) kill(k Kill) (any, *Error) {
	target, failure := c.find(k.Call)
	if failure == nil {
		target.cancel(errors.New("the command was killed"))
	}
	return nil, failure
}
