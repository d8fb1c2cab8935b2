package proxy

import (
	"context"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// connection is one accepted connection, with the sockets that are opened on its behalf.
// It implements [handler.Network].
type connection struct {
	*handler.Conn
	proxy       *Proxy
	events      Events
	cancel      context.CancelFunc
	doneSending func()
	abandoned   sync.Once

	// uploads counts the calls of BeginUpload that have not ended.
	uploads atomic.Int32
	// sentAll is set by DoneSending, and serverDone once a relay has passed the server's EOF on.
	sentAll, serverDone atomic.Bool
	// backlogged is set if the workload ended with an upload still in the sockets' buffers.
	// incomplete is set if some of that has been lost.
	backlogged, incomplete atomic.Bool

	mu sync.Mutex
	// inside is the socket to the workload. It is the client's, except for a published port.
	inside net.Conn
	// sockets is nil once they have been closed.
	sockets map[net.Conn]struct{}
}

// start serves a connection in the background, unless quota.connections is reached.
func (p *Proxy) start(conn *handler.Conn, events Events, serve func(*connection)) {
	if !p.slots.take(p.reclaimSlot) {
		decision := handler.Denial("open connections reached " + p.shared.Policy.DescribeQuota(policy.QuotaConnections))
		decision.Origin = p.shared.Policy.Quota(policy.QuotaConnections).Origin
		events.Decided(conn.Access, decision)
		netio.Reset(conn.Client)
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	p.sending.Add(1)
	c := &connection{
		Conn: conn, proxy: p, events: events, cancel: cancel, inside: conn.Client, sockets: map[net.Conn]struct{}{conn.Client: {}},
		doneSending: sync.OnceFunc(func() { p.slots.expectFree(); p.sending.Done() }),
	}
	conn.Shared, conn.Network, conn.Ctx = &p.shared, c, ctx
	conn.Decided, conn.SecretUsed = events.Decided, events.SecretUsed
	p.open.Store(c, nil)
	p.running.Go(func() {
		defer p.slots.free()
		defer p.open.Delete(c)
		defer c.DoneSending()
		defer c.CloseAll()
		defer cancel()
		defer context.AfterFunc(ctx, c.CloseAll)()
		serve(c)
	})
}

// connections returns those that are being served.
func (p *Proxy) connections() (all []*connection) {
	for c := range p.open.Range {
		all = append(all, c.(*connection))
	}
	return all
}

func (c *connection) insideSocket() net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inside
}

func (c *connection) outsideSockets() []net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.sockets)), func(conn net.Conn) bool { return conn == c.inside })
}

// states returns the state of the socket to the workload, and the combined queues and idle
// times of those to the outside.
func (c *connection) states() (inside, outside netio.State) {
	outside = netio.State{SinceSent: math.MaxInt64, SinceReceived: math.MaxInt64}
	inside, open := netio.StateOf(c.insideSocket())
	if !open {
		inside = outside
	}
	for _, conn := range c.outsideSockets() {
		if state, open := netio.StateOf(conn); open {
			outside.Unsent += state.Unsent
			outside.SinceSent, outside.SinceReceived = min(outside.SinceSent, state.SinceSent), min(outside.SinceReceived, state.SinceReceived)
		}
	}
	return inside, outside
}

// track registers a socket to be closed with the connection.
func (c *connection) track(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sockets == nil {
		conn.Close()
		return
	}
	c.sockets[conn] = struct{}{}
}

func (c *connection) untrack(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sockets, conn)
}

func (c *connection) CloseAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.sockets {
		conn.Close()
	}
	c.sockets = nil
}

func (c *connection) DoneSending() {
	c.sentAll.Store(true)
	c.doneSending()
}

func (c *connection) Fail(access policy.Access, err error) {
	if c.Ctx.Err() == nil && !netio.IsQuotaError(err) {
		c.events.Failed(access, err)
	}
}
