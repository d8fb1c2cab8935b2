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

// publish binds ports on the host's loopback, for IPv4 and, if the host has it, IPv6.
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

// servePublished forwards a connection from the host to the server in the sandbox.
func (p *Proxy) servePublished(client *net.TCPConn) {
	access := policy.Access{Verb: policy.Listen, Port: client.LocalAddr().(*net.TCPAddr).AddrPort().Port()}
	p.start(&handler.Conn{Client: client, Access: access}, func(c *connection) {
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
