//go:build linux

package rpc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/sbxc/sbxc/internal/launch"
)

// call is a command or a file call in progress, and the flow control of its streams. It reads as its input.
type call struct {
	id     ID
	method Method
	client *sender
	ctx    context.Context
	cancel context.CancelCauseFunc

	process atomic.Pointer[launch.Process]
	// started is closed when output may be sent.
	started chan struct{}
	// finished is closed when the command or the file call is over.
	finished chan struct{}

	mu sync.Mutex
	// changed is signalled for new input, for an ack, and at the end of ctx.
	changed sync.Cond
	inputs  []pendingInput
	eof     bool
	// unacked counts the output that the client has not yet consumed.
	unacked int
	// closed has the streams that the client no longer reads.
	closed map[Stream]bool

	// writing orders the last output before the response. over is guarded by it.
	writing sync.Mutex
	over    bool
}

// pendingInput is data that nothing has read yet, and the request that waits for that.
type pendingInput struct {
	data    []byte
	request *ID
}

var errCallOver = errors.New("the call is over")

func newCall(ctx context.Context, client *sender, id ID, method Method) *call {
	c := &call{id: id, method: method, client: client, started: make(chan struct{}), finished: make(chan struct{}), closed: map[Stream]bool{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.changed.L = &c.mu
	return c
}

// await waits, with mu held, until ready reports true. It returns an error if the call ends first.
func (c *call) await(ready func() bool) error {
	if ready() {
		return nil
	}
	defer context.AfterFunc(c.ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed.Broadcast()
	})()
	for !ready() {
		if c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		c.changed.Wait()
	}
	return nil
}

// finish releases the streams, and answers the input that nothing will read.
func (c *call) finish() {
	c.cancel(errCallOver)
	close(c.finished)
	c.writing.Lock()
	c.over = true
	c.writing.Unlock()
	c.mu.Lock()
	unread := c.inputs
	c.inputs = nil
	c.mu.Unlock()
	for _, input := range unread {
		c.client.reply(input.request, nil, errorf(CodeNoCall, "call %d ended before it read this input", c.id))
	}
}

// Read returns the client's input, and answers each message once all of it is taken.
func (c *call) Read(buffer []byte) (int, error) {
	for {
		c.mu.Lock()
		if err := c.await(func() bool { return len(c.inputs) > 0 || c.eof }); err != nil || len(c.inputs) == 0 {
			c.mu.Unlock()
			if err == nil {
				err = io.EOF
			}
			return 0, err
		}
		first := &c.inputs[0]
		n := copy(buffer, first.data)
		var taken *ID
		if first.data = first.data[n:]; len(first.data) == 0 {
			taken, first.data, c.inputs = first.request, nil, c.inputs[1:]
		}
		c.mu.Unlock()
		if c.client.reply(taken, nil, nil); n > 0 || len(buffer) == 0 {
			return n, nil
		}
	}
}

// commandInput holds back an error until the command is gone. A command that is being cancelled would otherwise see the
// end of its input first, and could act on a part as if it were the whole.
type commandInput struct{ call *call }

func (in commandInput) Read(buffer []byte) (int, error) {
	n, err := in.call.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		<-in.call.finished
	}
	return n, err
}

// input queues a message for its call. One that is refused cancels the call, so that input with a gap never looks complete.
func (c *connection) input(r request) *Error {
	in, failure := decode[Input](r)
	if failure != nil {
		in.Call = callOf(r)
	}
	target, missing := c.find(in.Call)
	switch {
	case missing != nil && failure == nil:
		return missing
	case missing != nil:
		return failure
	case failure == nil:
		failure = target.queue(in, r.ID)
	}
	if failure != nil && failure.Code != CodeNoCall {
		target.cancel(failure)
	} else if failure == nil && len(in.Data) == 0 {
		c.reply(r.ID, nil, nil)
	}
	return failure
}

func (c *call) queue(in Input, request *ID) *Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.eof || c.ctx.Err() != nil:
		return errorf(CodeNoCall, "the input of call %d has ended", c.id)
	case len(in.Data) > MaxChunk:
		return errorf(CodeLimit, "an input message holds more than %d bytes; send smaller chunks", MaxChunk)
	case len(in.Data) > 0 && len(c.inputs) == MaxPendingInputs:
		return errorf(CodeLimit, "more than %d input messages are unread; wait for a response before sending more", MaxPendingInputs)
	case len(in.Data) > 0:
		c.inputs = append(c.inputs, pendingInput{in.Data, request})
	}
	c.eof = in.EOF
	c.changed.Broadcast()
	return nil
}

// outputStream sends what is written to it, and blocks while the call's window is full.
type outputStream struct {
	call *call
	name Stream
}

func (s outputStream) Write(data []byte) (written int, _ error) {
	c := s.call
	<-c.started
	for written < len(data) {
		c.mu.Lock()
		err := c.await(func() bool { return c.unacked < Window || c.closed[s.name] })
		if c.closed[s.name] {
			c.mu.Unlock()
			return written, io.ErrClosedPipe
		}
		n := min(len(data)-written, MaxChunk, Window-c.unacked)
		c.unacked += n
		c.mu.Unlock()
		if err != nil {
			return written, err
		}
		c.writing.Lock()
		if !c.over {
			c.client.notify(MethodOutput, Output{c.id, s.name, data[written : written+n]})
		}
		c.writing.Unlock()
		written += n
	}
	return written, nil
}

func (c *connection) ack(a Ack) (any, *Error) {
	target, failure := c.find(a.Call)
	if failure != nil {
		return nil, failure
	}
	target.mu.Lock()
	defer target.mu.Unlock()
	if a.Bytes < 0 || a.Bytes > target.unacked {
		return nil, errorf(CodeInvalidParams, "%d bytes are acknowledged, of %d that were sent", a.Bytes, target.unacked)
	}
	if a.Close == Stdout || a.Close == Stderr {
		target.closed[a.Close] = true
	}
	target.unacked -= a.Bytes
	target.changed.Broadcast()
	return nil, nil
}
