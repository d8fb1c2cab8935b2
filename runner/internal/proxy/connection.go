package proxy

import (
	"context"
	"net"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// connection is one accepted connection, with the sockets that are opened on its behalf.
// It implements [handler.Network].
type connection struct {
	*handler.Conn
	proxy       *Proxy
	doneSending func()

	mu sync.Mutex
	// sockets is nil once they have been closed.
	sockets map[net.Conn]struct{}
}

// start serves a connection in the background, unless quota.connections is reached.
func (p *Proxy) start(conn *handler.Conn, serve func(*connection)) {
	if !p.slots.take() {
		decision := handler.Denial("open connections reached " + p.shared.Policy.DescribeQuota(policy.QuotaConnections))
		decision.Origin = p.shared.Policy.Quota(policy.QuotaConnections).Origin
		p.config.Decided(conn.Access, decision)
		netio.Reset(conn.Client)
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	p.sending.Add(1)
	c := &connection{
		Conn: conn, proxy: p, sockets: map[net.Conn]struct{}{conn.Client: {}},
		doneSending: sync.OnceFunc(func() { p.slots.expectFree(); p.sending.Done() }),
	}
	conn.Shared, conn.Network, conn.Ctx = &p.shared, c, ctx
	p.running.Go(func() {
		defer p.slots.free()
		defer c.DoneSending()
		defer c.CloseAll()
		defer cancel()
		defer context.AfterFunc(ctx, c.CloseAll)()
		serve(c)
	})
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

func (c *connection) DoneSending() { c.doneSending() }

func (c *connection) Fail(access policy.Access, err error) {
	if c.Ctx.Err() == nil && !netio.IsQuotaError(err) {
		c.proxy.config.Failed(access, err)
	}
}
