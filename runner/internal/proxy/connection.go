package proxy

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// connection is one connection of the workload's, and those made on its behalf.
type connection struct {
	gate   *Proxy
	ctx    context.Context
	client *net.TCPConn
	// route is not yet narrowed to an address; see [connection.resolve].
	route policy.Route
	// to is the address that the workload connected to.
	to     netip.Addr
	access policy.Access
	// sent says that nothing from the workload is left to deliver.
	sent func()

	mu    sync.Mutex
	owned map[net.Conn]struct{}
}

// start serves a connection in the background, if the connections quota has room.
func (g *Proxy) start(c *connection, speak handler) {
	if !g.slots.take() {
		decision := refusal("open connections reached " + g.policy.DescribeQuota(policy.QuotaConnections))
		decision.Origin = g.policy.Quota(policy.QuotaConnections).Origin
		g.config.Decided(c.access, decision)
		reset(c.client)
		return
	}
	ctx, cancel := context.WithCancel(g.ctx)
	g.sending.Add(1)
	c.gate, c.ctx, c.sent = g, ctx, sync.OnceFunc(func() { g.slots.expectRoom(); g.sending.Done() })
	c.owned = map[net.Conn]struct{}{c.client: {}}
	g.running.Go(func() {
		defer g.slots.free()
		defer c.sent()
		defer c.closeAll()
		defer cancel()
		defer context.AfterFunc(ctx, c.closeAll)()
		speak(c)
	})
}

// own has a socket closed with the connection.
func (c *connection) own(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owned == nil {
		conn.Close()
		return
	}
	c.owned[conn] = struct{}{}
}

func (c *connection) disown(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.owned, conn)
}

func (c *connection) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.owned {
		conn.Close()
	}
	c.owned = nil
}

// deny records that the proxy refused the connection.
func (c *connection) deny(reason string) { c.gate.config.Decided(c.access, refusal(reason)) }

// fail records a server's fault, unless the end of the run or of a budget caused it.
func (c *connection) fail(access policy.Access, err error) {
	if c.ctx.Err() == nil && !isSpent(err) {
		c.gate.config.Failed(access, err)
	}
}

// settle turns a decision that asks into the answer that it gets.
func (c *connection) settle(ctx context.Context, access policy.Access, decision policy.Decision) policy.Decision {
	if decision.Effect != policy.Ask {
		return decision
	}
	switch approve := c.gate.config.Approve; {
	case approve == nil:
		decision.Effect, decision.Reason = policy.Deny, decision.Reason+", and there is nobody to ask"
	case approve(ctx, access):
		decision.Effect, decision.Reason = policy.Allow, decision.Reason+", which was given"
	default:
		decision.Effect, decision.Reason = policy.Deny, decision.Reason+", which was not given"
	}
	return decision
}

// authorize decides an access before its name is looked up, since a lookup already
// carries data out, and again on the route that the addresses leave. It records the
// decision. The target is nil if that is a denial, or if the lookup failed.
func (c *connection) authorize(ctx context.Context, access policy.Access, decide func(policy.Route) policy.Decision, resolve func() (*target, error)) (*target, policy.Decision, error) {
	first := decide(c.route)
	decision := c.settle(ctx, access, first)
	var found *target
	var err error
	if decision.Effect == policy.Allow {
		found, err = resolve()
	}
	if found != nil {
		if second := decide(found.route); second.Effect == policy.Deny || first.Effect != policy.Ask {
			decision = c.settle(ctx, access, second)
		}
	}
	if c.gate.config.Decided(access, decision); decision.Effect == policy.Deny {
		return nil, decision, nil
	}
	return found, decision, err
}

// connect opens the connection to the server, and reports why if it cannot. TLS
// goes through the host's proxy, if that has one for the server.
func (c *connection) connect(forTLS bool) (*serverConn, bool) {
	scheme := ""
	if forTLS {
		scheme = "https"
	}
	found, _, err := c.authorize(c.ctx, c.access,
		func(route policy.Route) policy.Decision { return route.Decision },
		func() (*target, error) { return c.resolve(c.ctx, scheme) })
	var server *serverConn
	if found != nil {
		server, err = c.dial(c.ctx, found)
	}
	if err != nil {
		c.fail(c.access, err)
	}
	return server, server != nil
}

// patience returns the moment at which quota.connect_timeout runs out, or zero for never.
func (g *Proxy) patience() time.Time {
	if limit := g.policy.Quota(policy.QuotaConnectTimeout); !limit.Unlimited {
		return time.Now().Add(time.Duration(limit.Value))
	}
	return time.Time{}
}
