package proxy

import (
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/nats"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/redis"
)

// handlerFor returns the handler of a protocol, or nil if the proxy does not support it.
func (p *Proxy) handlerFor(protocol policy.Protocol) handler.Func {
	switch protocol {
	case policy.HTTP:
		return p.http.Serve
	case policy.TCP:
		return serveTCP
	case policy.Postgres:
		return p.postgres.Serve
	case policy.Redis:
		return redis.Serve
	case policy.NATS:
		return nats.Serve
	}
	return nil
}

// Supports reports whether the proxy can enforce a rule of a protocol.
func Supports(protocol policy.Protocol) bool { return new(Proxy).handlerFor(protocol) != nil }

func serveTCP(c *handler.Conn) {
	if server, ok := c.Connect(""); ok {
		c.Relay(server)
	} else {
		netio.Reset(c.Client)
	}
}
