package proxy

import (
	"cmp"
	"errors"
	"io"
	"net"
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
	both.Go(func() {
		up.run()
		c.DoneSending()
		down.halfOpen.Store(true)
		down.extendDeadline()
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

// run forwards the bytes, and then the EOF or reset that ended them.
func (f *flow) run() {
	switch err := f.copy(); {
	case errors.Is(err, netio.ErrReceiverGone):
		// The other direction may still have data from the receiver to deliver.
	case errors.Is(err, io.EOF):
		netio.CloseWrite(f.to)
	default:
		netio.Reset(f.from)
		netio.Reset(f.to)
	}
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
			if _, err := f.to.Write(buffer[:allowed]); err != nil {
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
