package proxy

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

func (c *connection) Relay(server handler.ServerConn) { c.relay(c.Client, server.NetConn()) }

// relay copies between a socket inside the sandbox and one outside, and counts the bytes.
func (c *connection) relay(inside, outside net.Conn) {
	up := &flow{from: inside, to: outside, budget: c.proxy.upload}
	down := &flow{from: outside, to: inside, budget: c.proxy.download}
	var both sync.WaitGroup
	var discarding atomic.Bool
	end := c.BeginUpload()
	both.Go(func() {
		err := up.copy()
		eof := errors.Is(err, io.EOF) && !down.watch.WasReset(inside)
		if eof {
			netio.CloseWrite(outside)
		}
		// Closing a socket that has unread data resets it, and a reset drops what is unsent.
		sent := c.AwaitSent()
		if end(eof && sent); !eof && !errors.Is(err, netio.ErrReceiverGone) {
			up.reset()
		}
		c.DoneSending()
		if down.halfOpen.Store(true); !discarding.Load() {
			down.extendDeadline()
		}
	})
	switch err := down.copy(); {
	case errors.Is(err, netio.ErrReceiverGone):
		discarding.Store(true)
		// The workload's data may still be on its way, and a server that cannot send may stop reading.
		c.discardWhileSending(outside)
	case errors.Is(err, io.EOF):
		netio.CloseWrite(inside)
		c.serverDone.Store(true)
	default:
		down.reset()
	}
	both.Wait()
}

// discardWhileSending reads from a server until the workload's data has been sent.
func (c *connection) discardWhileSending(server net.Conn) {
	counted := &serverConn{Conn: server, owner: c}
	buffer := netio.GetBuffer()
	defer netio.PutBuffer(buffer)
	for !c.sentAll.Load() && server.SetReadDeadline(time.Now().Add(deliveryPoll)) == nil {
		if _, err := counted.Read(buffer[:]); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// flow is one direction of a relay.
type flow struct {
	from, to net.Conn
	budget   *budget
	halfOpen atomic.Bool
	watch    netio.ResetWatch
}

func (f *flow) reset() {
	netio.Reset(f.from)
	netio.Reset(f.to)
}

func (f *flow) extendDeadline() {
	if f.halfOpen.Load() {
		_ = f.from.SetReadDeadline(time.Now().Add(netio.HalfOpenTimeout)) // fails only on a closed socket
	}
}

// copy uses a buffer until a read fills it, which indicates a bulk transfer, and then splices.
func (f *flow) copy() error {
	buffer := netio.GetBuffer()
	defer netio.PutBuffer(buffer)
	for maySplice := true; ; {
		n, readErr := f.from.Read(buffer[:])
		allowed, quotaErr := f.budget.take(n)
		if allowed > 0 {
			if f.watch.Write(func() error { _, err := f.to.Write(buffer[:allowed]); return err }) != nil {
				return netio.ErrReceiverGone
			}
		}
		if quotaErr != nil || readErr != nil {
			return cmp.Or(quotaErr, readErr)
		}
		if f.extendDeadline(); n == netio.BufferSize && maySplice {
			if err := f.splice(); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			maySplice = false
		}
	}
}
