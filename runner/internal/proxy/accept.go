package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// maxDNSStreams bounds the stub resolver's open TCP connections.
const maxDNSStreams = 16

// accept passes a listener's connections to serve, one at a time, until the proxy closes.
func (p *Proxy) accept(listener *net.TCPListener, serve func(*net.TCPConn)) {
	p.listeners = append(p.listeners, listener)
	p.accepting.Go(func() {
		for p.ctx.Err() == nil {
			switch conn, err := listener.AcceptTCP(); {
			case err == nil:
				serve(conn)
			case errors.Is(err, os.ErrDeadlineExceeded):
				p.drain(listener, serve)
				return
			default:
				// The process is temporarily out of descriptors or memory.
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
}

// drain accepts the connections that the workload made just before it ended.
func (p *Proxy) drain(listener *net.TCPListener, serve func(*net.TCPConn)) {
	raw, err := listener.SyscallConn()
	for err == nil && p.ctx.Err() == nil {
		waiting := 0
		err = raw.Control(func(fd uintptr) {
			for waiting = -1; waiting < 0 && p.ctx.Err() == nil; {
				// A signal interrupts even a poll that does not wait.
				waiting, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			}
		})
		if waiting <= 0 || listener.SetDeadline(time.Now().Add(netio.FlushTimeout/10)) != nil {
			return
		}
		if conn, err := listener.AcceptTCP(); err == nil {
			serve(conn)
		}
	}
}

// destination returns the original destination of a redirected connection, and its route. It
// reports false for a connection that was made to the listener directly.
func (p *Proxy) destination(client *net.TCPConn) (route policy.Route, to netip.AddrPort, ok bool) {
	to, err := netns.Destination(client)
	if err != nil || to.Addr() == client.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap() {
		return route, to, false
	}
	host, named := p.names.Host(to.Addr())
	if !named {
		host = policy.HostOf(to.Addr())
	}
	return p.config.Decider.Route(host, to.Port()), to, true
}

// refuse records a connection that the ruleset did not grant.
func (p *Proxy) refuse(client *net.TCPConn) {
	defer netio.Reset(client)
	route, _, ok := p.destination(client)
	if !ok {
		return
	}
	if route.Decision.Effect != policy.Deny {
		route.Decision = handler.Denial("the bundle's ruleset does not grant it, though its policy does; compile the bundle again")
	}
	p.config.eventsOf(client).Decided(connectAccess(route), route.Decision)
}

// admit serves a connection that the ruleset granted, if the policy does too.
func (p *Proxy) admit(client *net.TCPConn) {
	if route, to, ok := p.destination(client); ok {
		p.ServeConn(client, route, to.Addr())
	} else {
		netio.Reset(client)
	}
}

// ServeConn serves, in the background, a connection that the workload made to the address
// to, whose route is given. It resets the connection if the route is denied.
func (p *Proxy) ServeConn(client *net.TCPConn, route policy.Route, to netip.Addr) {
	serve, decision := p.handlerFor(route.Protocol), route.Decision
	switch {
	case decision.Effect == policy.Deny:
	case serve == nil:
		decision = handler.Denial(fmt.Sprintf("this build's egress proxy does not support %s", route.Protocol))
	case p.config.DryRun && route.Protocol == policy.TCP:
		decision = handler.Denial(fmt.Sprintf("a dry run cannot tell what %s would change", route.Protocol))
	default:
		p.start(&handler.Conn{Client: client, Route: route, To: to, Access: connectAccess(route)}, p.config.eventsOf(client), func(c *connection) { serve(c.Conn) })
		return
	}
	p.config.eventsOf(client).Decided(connectAccess(route), decision)
	netio.Reset(client)
}

// dnsStreamServer returns the function that serves the stub resolver's TCP connections.
func (p *Proxy) dnsStreamServer() func(*net.TCPConn) {
	open := make(chan struct{}, maxDNSStreams)
	return func(conn *net.TCPConn) {
		select {
		case open <- struct{}{}:
		default:
			netio.Reset(conn)
			return
		}
		p.running.Go(func() {
			defer func() { <-open }()
			defer conn.Close()
			defer context.AfterFunc(p.ctx, func() { conn.Close() })()
			p.names.ServeStream(conn)
		})
	}
}

func connectAccess(route policy.Route) policy.Access {
	return policy.Access{Verb: policy.Connect, Host: route.Host, Port: route.Port}
}
