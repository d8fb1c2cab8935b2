package proxy

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bufferSize = 32 << 10
	// halfOpenIdle is how long a server may stay silent once the workload has
	// finished sending. The workload may be gone, which looks the same from here.
	halfOpenIdle = 2 * time.Minute
)

// errUndelivered says that a flow ended because its receiver takes no more.
var errUndelivered = errors.New("the receiver has gone")

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// relay carries bytes between the client and a server until both are done.
func (c *connection) relay(server *serverConn) { c.join(c.client, server.Conn) }

// join is relay for a socket inside the sandbox and one outside.
func (c *connection) join(inside, outside net.Conn) {
	up := &flow{from: inside, to: outside, budget: c.gate.upload}
	down := &flow{from: outside, to: inside, budget: c.gate.download}
	var both sync.WaitGroup
	both.Go(func() {
		up.run()
		c.sent()
		down.halfOpen.Store(true)
		down.extend()
	})
	down.run()
	both.Wait()
}

// flow is one direction of a relay.
type flow struct {
	from, to net.Conn
	budget   *budget
	halfOpen atomic.Bool
}

// run passes on the bytes, and then the way in which they ended.
func (f *flow) run() {
	switch err := f.copy(); {
	case errors.Is(err, errUndelivered):
		// The other direction still has the receiver's last words to deliver.
	case errors.Is(err, io.EOF):
		if half, ok := f.to.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // the other direction meets any failure
		}
	default:
		reset(f.from)
		reset(f.to)
	}
}

func (f *flow) extend() {
	if f.halfOpen.Load() {
		_ = f.from.SetReadDeadline(time.Now().Add(halfOpenIdle)) // fails only once closed
	}
}

// copy goes through a buffer, until a full one shows that a pipe would pay.
func (f *flow) copy() error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for maySplice := true; ; {
		n, readErr := f.from.Read(buffer[:])
		allowed, spent := f.budget.take(n)
		if allowed > 0 {
			if _, err := f.to.Write(buffer[:allowed]); err != nil {
				return errUndelivered
			}
		}
		if spent != nil || readErr != nil {
			return cmp.Or(spent, readErr)
		}
		if f.extend(); n == bufferSize && maySplice {
			if err := f.splice(); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			maySplice = false
		}
	}
}
