//go:build linux

package rpc

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sbxc/sbxc/internal/launch"
)

// lastResponses is how long the end of a connection waits for a client to take the responses of its calls.
const lastResponses = 3 * time.Second

var errDisconnected = errors.New("the client disconnected")

// connection is the state of one client.
type connection struct {
	sender
	session *launch.Session
	// greeted belongs to the goroutine that reads.
	greeted bool

	callsMu sync.Mutex
	// calls is nil once the connection is ending.
	calls   map[ID]*call
	running sync.WaitGroup
}

// Serve serves one client until its input ends, a write fails, or the context or the session ends. It then cancels the
// client's calls, and leaves the session open. Several clients can share a session. The caller closes the streams
// afterwards, which releases any read or write that is still blocked.
func Serve(ctx context.Context, session *launch.Session, in io.Reader, out io.Writer) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := &connection{session: session, calls: map[ID]*call{}}
	c.to, c.failed = out, func(error) { cancel(errDisconnected) }
	go func() {
		c.read(ctx, in)
		cancel(errDisconnected)
	}()
	select {
	case <-ctx.Done():
	case <-session.Done():
	}
	c.callsMu.Lock()
	c.calls = nil
	c.callsMu.Unlock()

	answered := make(chan struct{})
	go func() {
		defer close(answered)
		c.running.Wait()
		select {
		case <-session.Done():
			result, _ := session.Wait() // The session's owner reports a lost record.
			c.notify(MethodEnded, Result{Result: result})
		default:
		}
	}()
	select {
	case <-answered:
	case <-time.After(lastResponses):
	}
}

func (c *connection) read(ctx context.Context, in io.Reader) {
	for lines := bufio.NewReaderSize(in, 32<<10); ctx.Err() == nil; {
		line, err := readLine(lines)
		if errors.Is(err, errLongLine) {
			c.send(response{"2.0", nil, nil, errLongLine})
		} else if err != nil {
			return
		} else if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else if r, failure := parseRequest(line); failure != nil {
			c.send(response{"2.0", r.ID, nil, failure})
		} else if failure := c.handle(ctx, r); failure != nil {
			c.reply(r.ID, nil, failure)
		}
	}
}

// handle never waits for a call. Unless it returns an error, the request has its response or will get it.
func (c *connection) handle(ctx context.Context, r request) *Error {
	if !c.greeted && r.Method != MethodHello {
		return errorf(CodeVersion, `send hello with {"version": %d} first`, Version)
	}
	switch r.Method {
	case MethodHello:
		return answer(c, r, c.hello)
	case MethodInfo:
		return answer(c, r, func(struct{}) (any, *Error) { return c.info(), nil })
	case MethodPort:
		return answer(c, r, c.port)
	case MethodClose:
		return begin(ctx, c, r, c.close)
	case MethodExec:
		return begin(ctx, c, r, c.exec)
	case MethodRead, MethodWrite, MethodStat, MethodList, MethodMkdir, MethodRemove, MethodRename:
		return begin(ctx, c, r, c.fileCall)
	case MethodInput:
		return c.input(r)
	case MethodAck:
		return answer(c, r, c.ack)
	case MethodSignal:
		return answer(c, r, c.signal)
	case MethodResize:
		return answer(c, r, c.resize)
	case MethodKill:
		return answer(c, r, c.kill)
	}
	return errorf(CodeNoMethod, "there is no method %.80q in version %d", r.Method, Version)
}

// answer serves a method that does not wait.
func answer[T any](c *connection, r request, method func(T) (any, *Error)) *Error {
	params, failure := decode[T](r)
	if failure == nil {
		result, failure := method(params)
		c.reply(r.ID, result, failure)
	}
	return failure
}

// begin serves a method as a call, on a goroutine of its own.
func begin[T any](ctx context.Context, c *connection, r request, method func(*call, T) (any, *Error)) *Error {
	params, failure := decode[T](r)
	if failure != nil {
		return failure
	} else if r.ID == nil {
		c.send(response{"2.0", nil, nil, errorf(CodeInvalidRequest, "%s needs an id", r.Method)})
		return nil
	}
	c.callsMu.Lock()
	defer c.callsMu.Unlock()
	switch {
	case c.calls == nil:
		return errorf(CodeEnded, "the session has ended")
	case c.calls[*r.ID] != nil:
		return errorf(CodeInvalidRequest, "call %d is still in progress; use a new id", *r.ID)
	case len(c.calls) >= MaxCalls && r.Method != MethodClose || len(c.calls) > MaxCalls:
		return errorf(CodeLimit, "%d commands and file calls are in progress; wait for one to end", MaxCalls)
	}
	this := newCall(ctx, &c.sender, *r.ID, r.Method)
	c.calls[this.id] = this
	c.running.Go(func() {
		result, failure := method(this, params)
		this.finish()
		// The call keeps its place until it can be answered, which bounds what a client that never reads can hold.
		c.mu.Lock()
		c.callsMu.Lock()
		delete(c.calls, this.id)
		c.callsMu.Unlock()
		c.mu.Unlock()
		c.reply(r.ID, result, failure)
	})
	return nil
}

func (c *connection) find(id ID) (*call, *Error) {
	c.callsMu.Lock()
	defer c.callsMu.Unlock()
	if found := c.calls[id]; found != nil {
		return found, nil
	}
	return nil, errorf(CodeNoCall, "call %d is not in progress", id)
}

func (c *connection) hello(h Hello) (any, *Error) {
	if h.Version != Version {
		return nil, errorf(CodeVersion, "the client speaks version %d of the session protocol, and this sbxc speaks %d; use both from one release", h.Version, Version)
	}
	c.greeted = true
	return c.info(), nil
}

func (c *connection) info() Info {
	s := c.session
	p := s.Policy
	return Info{
		Version: Version, Session: s.ID, Policy: p.Name, Workspace: Text(s.Workspace()), Started: s.Started, PID: os.Getpid(),
		ChecksInput: p.Input != nil && (p.Input.Schema != "" || len(p.Input.Reject) > 0),
	}
}

func (c *connection) port(p Port) (any, *Error) {
	address, err := c.session.Port(p.Port)
	if err != nil {
		return nil, errorf(CodeInvalidParams, "%v", err)
	}
	return Address{address.Addr().String(), address.Port()}, nil
}

func (c *connection) close(*call, struct{}) (any, *Error) {
	result, err := c.session.Close()
	if err != nil {
		return nil, errorf(CodeInternal, "%v", err)
	}
	return Result{Result: result}, nil
}
