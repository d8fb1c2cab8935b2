package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/sbxc/sbxc/policy"
)

// publish takes ports on the host's loopback, in both families if it has both.
func publish(ports []uint16) (listeners []*net.TCPListener, err error) {
	for _, port := range ports {
		for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			if err == nil {
				listeners = append(listeners, listener)
			} else if addr.Is4() || errors.Is(err, syscall.EADDRINUSE) {
				closeListeners(listeners)
				return nil, fmt.Errorf("network.listen cannot publish port %d; free it or choose another: %w", port, err)
			}
		}
	}
	return listeners, nil
}

func closeListeners(listeners []*net.TCPListener) {
	for _, listener := range listeners {
		listener.Close()
	}
}

// visit leads a connection from the host to the server inside.
func (g *Proxy) visit(visitor *net.TCPConn) {
	access := policy.Access{Verb: policy.Listen, Port: visitor.LocalAddr().(*net.TCPAddr).AddrPort().Port()}
	g.start(&connection{client: visitor, access: access}, func(c *connection) {
		decision := g.config.Decider.Decide(access)
		if g.config.Decided(access, decision); decision.Effect == policy.Allow {
			// A server that is not up yet is no trouble worth a report.
			if server, err := g.sockets.Dialer.Dial(c.ctx, access.Port); err == nil {
				c.own(server)
				c.join(server, visitor)
				return
			}
		}
		reset(visitor)
	})
}
