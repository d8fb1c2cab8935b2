package proxy

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// deliveryPoll is how often [Proxy.Drain] looks at the connections that still hold data.
const deliveryPoll = 10 * time.Millisecond

var errIncomplete = errors.New("the command ended before the server had taken all that it sent, and the rest could not be delivered; the connection was reset")

// Drain waits, after the workload has ended, until all that it sent is on its way. A write
// returns once the data is in a socket's buffer, so megabytes may be left. Drain gives up when
// ctx ends, and on a server that accepts nothing for [netio.HalfOpenTimeout].
func (p *Proxy) Drain(ctx context.Context) {
	p.flush()
	for ctx.Err() == nil && slices.ContainsFunc(p.connections(), (*connection).delivering) {
		time.Sleep(deliveryPoll)
	}
}

// flush accepts the workload's last connections, and gives every connection
// [netio.FlushTimeout] to finish sending.
func (p *Proxy) flush() {
	p.flushed.Do(func() {
		for _, listener := range p.listeners {
			_ = listener.SetDeadline(time.Now()) // fails only on a closed socket
		}
		sent := make(chan struct{})
		p.running.Go(func() {
			p.accepting.Wait()
			for _, c := range p.connections() {
				c.workloadEnded()
			}
			p.sending.Wait()
			close(sent)
		})
		select {
		case <-sent:
		case <-time.After(netio.FlushTimeout):
		}
	})
}

// workloadEnded notes whether the workload has left an upload behind, and then protects that. The
// kernel answers data for a closed socket with a reset, and drops what the socket has yet to send.
func (c *connection) workloadEnded() {
	if inside, outside := c.states(); inside.Unread+outside.Unsent >= netio.BufferSize {
		c.backlogged.Store(true)
		_ = c.insideSocket().SetWriteDeadline(time.Now()) // fails only on a closed socket
	}
}

// holdsData reports whether some of the workload's data has not been sent to the server.
func (c *connection) holdsData() bool {
	inside, outside := c.states()
	return !c.sentAll.Load() && (inside.Unread > 0 || outside.Unsent > 0 || c.uploads.Load() > 0)
}

// delivering reports whether the connection holds data, and has not stalled.
func (c *connection) delivering() bool {
	inside, outside := c.states()
	// quota.connect_timeout bounds the time without a server.
	connecting := c.uploads.Load() > 0 && len(c.outsideSockets()) == 0
	return c.holdsData() && (connecting || min(inside.SinceReceived, outside.SinceSent) < netio.HalfOpenTimeout)
}

func (c *connection) AbandonUpload(cause error) {
	c.abandoned.Do(func() { c.events.Failed(c.Access, cause) })
	c.resetOutside()
}

func (c *connection) resetOutside() {
	for _, conn := range c.outsideSockets() {
		netio.Reset(conn)
	}
}

func (c *connection) BeginUpload() (end func(whole bool)) {
	c.uploads.Add(1)
	return func(whole bool) {
		// A workload that is still running learns of a failure from its own socket.
		if !whole && c.backlogged.Load() && c.UploadErr() == nil {
			c.incomplete.Store(true)
		}
		// The other streams of an HTTP/2 connection finish first.
		if c.uploads.Add(-1) == 0 && c.incomplete.Load() {
			c.AbandonUpload(errIncomplete)
		}
	}
}

func (c *connection) AwaitSent() bool {
	return !slices.ContainsFunc(c.outsideSockets(), func(conn net.Conn) bool { return !netio.AwaitSent(conn) })
}
