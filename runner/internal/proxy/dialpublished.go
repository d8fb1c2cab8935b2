package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// DialPublished connects the caller to a server in the sandbox, with no socket on the host.
func (p *Proxy) DialPublished(ctx context.Context, port uint16) (net.Conn, error) {
	if p.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	access := policy.Access{Verb: policy.Listen, Port: port}
	decision := p.config.Decider.Decide(access)
	if p.config.Decided(access, decision); decision.Effect != policy.Allow {
		return nil, errors.New(decision.Reason)
	}
	if !p.slots.take(p.reclaimSlot) {
		return nil, errors.New("open connections reached " + p.shared.Policy.DescribeQuota(policy.QuotaConnections))
	}
	server, err := p.sockets.Dialer.Dial(ctx, port)
	if err != nil {
		p.slots.free()
		return nil, fmt.Errorf("nothing in the sandbox answers on port %d: %w", port, err)
	}
	forget := context.AfterFunc(p.ctx, func() { server.Close() })
	return &publishedConn{Conn: server, proxy: p, release: sync.OnceFunc(func() { forget(); p.slots.free() })}, nil
}

// publishedConn charges what the sandbox sends to quota.upload, and what it receives to quota.download.
type publishedConn struct {
	net.Conn
	proxy   *Proxy
	release func()
}

func (c *publishedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	allowed, overQuota := c.proxy.upload.take(n)
	return allowed, cmp.Or(overQuota, err)
}

func (c *publishedConn) Write(b []byte) (int, error) {
	allowed, overQuota := c.proxy.download.take(len(b))
	n, err := c.Conn.Write(b[:allowed])
	return n, cmp.Or(err, overQuota)
}

func (c *publishedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
