package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// publishedPort is a listener on the host, and the sandbox's port that it leads to.
type publishedPort struct {
	*net.TCPListener
	inside uint16
}

// publish binds ports on the host's loopback, for IPv4 and, if the host has it, IPv6. A free port is
// bound only for IPv4, since that number may be taken for IPv6.
func publish(ports []uint16, free bool) (listeners []publishedPort, err error) {
	for _, port := range ports {
		ipv4 := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		addresses := []netip.AddrPort{netip.AddrPortFrom(ipv4, port), netip.AddrPortFrom(netip.IPv6Loopback(), port)}
		if free {
			addresses = []netip.AddrPort{netip.AddrPortFrom(ipv4, 0)}
		}
		for _, address := range addresses {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
			if err == nil {
				listeners = append(listeners, publishedPort{listener, port})
			} else if address.Addr().Is4() || errors.Is(err, syscall.EADDRINUSE) {
				closeListeners(listeners)
				return nil, fmt.Errorf("network.listen cannot publish port %d; free it or choose another: %w", port, err)
			}
		}
	}
	return listeners, nil
}

// Published returns the host's IPv4 address for one of the sandbox's ports.
func (p *Proxy) Published(port uint16) (netip.AddrPort, bool) {
	for _, listener := range p.published {
		if listener.inside == port {
			address := listener.Addr().(*net.TCPAddr).AddrPort()
			return netip.AddrPortFrom(address.Addr().Unmap(), address.Port()), true
		}
	}
	return netip.AddrPort{}, false
}

func closeListeners(listeners []publishedPort) {
	for _, listener := range listeners {
		listener.Close()
	}
}

// servePublished forwards a connection from the host to the server in the sandbox.
func (p *Proxy) servePublished(client *net.TCPConn, port uint16) {
	access := policy.Access{Verb: policy.Listen, Port: port}
	p.start(&handler.Conn{Client: client, Access: access}, p.config.Events, func(c *connection) {
		decision := p.config.Decider.Decide(access)
		if p.config.Decided(access, decision); decision.Effect == policy.Allow {
			// The server may not have started yet, so a failure is not reported.
			if server, err := p.sockets.Dialer.Dial(c.Ctx, access.Port); err == nil {
				c.track(server)
				c.mu.Lock()
				c.inside = server
				c.mu.Unlock()
				c.relay(server, client)
				return
			}
		}
		netio.Reset(client)
	})
}
