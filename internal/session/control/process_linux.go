package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/session/rpc"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Process is a command of a named session. It is cancelled if this process exits. Its methods are as for a [runner.Sandbox].
type Process struct {
	client *client
	notify func(runner.Event)
	output *outputQueue
	// inputTaken gets the answer to each input: whether the command read it.
	inputTaken chan bool
	// inputErr is set if standard input could not be read, so that the command has seen a false end.
	inputErr atomic.Pointer[error]

	// ended is closed once result and err are set.
	started, ended chan struct{}
	result         runner.Result
	err            error
}

// Exec starts a command in the session that has this name, and returns once it is running. The context bounds only the start.
func Exec(ctx context.Context, name string, command runner.Command, labels audit.Labels) (*Process, error) {
	c, err := dial(name)
	if err != nil {
		return nil, err
	}
	p := &Process{client: c, notify: command.Notify, inputTaken: make(chan bool, 1), started: make(chan struct{}), ended: make(chan struct{})}
	p.output = newOutputQueue(map[rpc.Stream]io.Writer{rpc.Stdout: command.Stdout, rpc.Stderr: command.Stderr}, func(ack rpc.Ack) { c.send(nil, rpc.MethodAck, ack) })
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	c.send(new(callID), rpc.MethodExec, execRequest(command, labels))
	go p.receive()
	// A policy that checks its input starts the command only after the end of that.
	go p.copyInput(command.Stdin)
	select {
	case <-p.started:
		return p, nil
	case <-p.ended:
	}
	select {
	case <-p.started:
		return p, nil
	default:
	}
	c.close()
	if failure, refused := errors.AsType[*rpc.Error](p.err); refused {
		return nil, &runner.StartError{Cause: cmp.Or(failure.Data.Cause, runner.Refused), Err: failure}
	}
	return nil, cmp.Or(context.Cause(ctx), p.err, errSupervisorGone)
}

func execRequest(c runner.Command, labels audit.Labels) rpc.Exec {
	e := rpc.Exec{
		Dir: rpc.Text(c.Dir), Env: map[string]rpc.Text{}, TimeoutMS: c.Timeout.Milliseconds(), Labels: labels,
		Stdin: true, Terminal: (*rpc.Size)(c.Terminal), MergeOutput: c.Stdout == c.Stderr, Events: true,
	}
	if c.Timeout > 0 && c.Timeout < time.Millisecond {
		e.TimeoutMS = 1
	}
	for _, arg := range c.Args {
		e.Args = append(e.Args, rpc.Text(arg))
	}
	for name, value := range c.Env {
		e.Env[name] = rpc.Text(value)
	}
	return e
}

func (p *Process) receive() {
	defer close(p.ended)
	defer p.output.close()
	start := sync.OnceFunc(func() { close(p.started) })
	text, err := p.client.receive(func(m rpc.Message) {
		switch {
		case m.ID != nil && *m.ID == inputID:
			p.inputTaken <- m.Error == nil
		case m.Method == rpc.MethodStarted:
			start()
		case m.Method == rpc.MethodEvent:
			p.notify(decodeEvent(m.Params))
		case m.Method == rpc.MethodOutput:
			var output rpc.Output
			if json.Unmarshal(m.Params, &output) == nil {
				p.output.add(output)
			}
		}
	})
	var outcome struct {
		Exit    int
		Cause   runner.Cause
		Message string
	}
	if err == nil {
		err = json.Unmarshal(text, &outcome)
	}
	if p.result = (runner.Result{Exit: outcome.Exit, Cause: outcome.Cause, Message: outcome.Message}); err != nil {
		p.result, p.err = runner.Result{Exit: runner.ExitRefused, Cause: runner.Fault, Message: err.Error()}, err
	}
}

// decodeEvent keeps the message of an event whose access cannot be parsed.
func decodeEvent(text json.RawMessage) runner.Event {
	var e struct {
		rpc.Event
		Access string `json:"access"`
	}
	_ = json.Unmarshal(text, &e)
	access, _ := policy.ParseAccess(e.Access)
	return runner.Event{Kind: e.Kind, Message: e.Message, Access: access, Lookup: e.Lookup, Fix: e.Fix, Unlisted: e.Unlisted}
}

// copyInput sends the next part only after the command has taken the last. An error ends the input.
func (p *Process) copyInput(from io.Reader) {
	for buffer := make([]byte, rpc.MaxChunk); ; {
		n, err := from.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			p.inputErr.Store(&err)
		}
		p.client.send(new(inputID), rpc.MethodInput, rpc.Input{Call: callID, Data: buffer[:n], EOF: err != nil})
		select {
		case taken := <-p.inputTaken:
			if !taken || err != nil {
				return
			}
		case <-p.ended:
			return
		}
	}
}

// Wait returns the command's status, cause and message, once its output has been written.
func (p *Process) Wait() *runner.Result {
	<-p.ended
	p.output.wait()
	p.client.close()
	if err := p.inputErr.Load(); err != nil {
		p.streamFailed("cannot read the command's input: " + (*err).Error())
	}
	if err := p.output.err; err != nil {
		p.streamFailed("cannot write the command's output: " + err.Error())
	}
	return &p.result
}

// streamFailed accounts for an error of which the command saw only an end of file or a broken pipe.
func (p *Process) streamFailed(message string) {
	if p.result.Exit == 0 || p.result.Exit == 128+int(syscall.SIGPIPE) {
		p.result = runner.Result{Exit: runner.ExitRefused, Cause: runner.Fault, Message: message}
	} else {
		p.notify(runner.Event{Kind: runner.Warning, Message: message})
	}
}

// Ended is closed once the command has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// AbandonOutput drops the output from now on if its reader stalls.
func (p *Process) AbandonOutput() { p.output.abandon() }

// Signal sends a signal to the command.
func (p *Process) Signal(signal syscall.Signal) {
	p.client.send(nil, rpc.MethodSignal, rpc.Signal{Call: callID, Signal: int(signal)})
}

// SignalGroup sends a signal to the command's process group.
func (p *Process) SignalGroup(signal syscall.Signal) {
	// The command leads a process session, so its group is orphaned, and the kernel would discard SIGTSTP.
	if signal == syscall.SIGTSTP {
		signal = syscall.SIGSTOP
		defer p.notify(runner.Event{Kind: runner.Suspended})
	}
	p.client.send(nil, rpc.MethodSignal, rpc.Signal{Call: callID, Signal: int(signal), Group: true})
}

// Resize changes the size of the command's terminal.
func (p *Process) Resize(size runner.TerminalSize) {
	p.client.send(nil, rpc.MethodResize, rpc.Resize{Call: callID, Size: rpc.Size(size)})
}
