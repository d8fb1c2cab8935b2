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
)

// queryStreamLimit bounds the resolver's TCP connections.
const queryStreamLimit = 16

// accept hands a listener's connections to take, one at a time, until Close.
func (g *Proxy) accept(listener *net.TCPListener, take func(*net.TCPConn)) {
	g.listeners = append(g.listeners, listener)
	g.accepting.Go(func() {
		for g.ctx.Err() == nil {
			switch conn, err := listener.AcceptTCP(); {
			case err == nil:
				take(conn)
			case errors.Is(err, os.ErrDeadlineExceeded):
				g.drain(listener, take)
				return
			default:
				// Descriptors or memory have run out, for now.
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
}

// drain takes what a workload connected just before it ended.
func (g *Proxy) drain(listener *net.TCPListener, take func(*net.TCPConn)) {
	raw, err := listener.SyscallConn()
	for err == nil && g.ctx.Err() == nil {
		waiting := 0
		err = raw.Control(func(fd uintptr) {
			for waiting = -1; waiting < 0 && g.ctx.Err() == nil; {
				// A signal interrupts even a poll that does not wait.
				waiting, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			}
		})
		if waiting <= 0 || listener.SetDeadline(time.Now().Add(flushTime/10)) != nil {
			return
		}
		if conn, err := listener.AcceptTCP(); err == nil {
			take(conn)
		}
	}
}

// destination finds where a redirected connection was meant to go. A connection
// that was made to the listener itself was meant to go nowhere.
func (g *Proxy) destination(client *net.TCPConn) (route policy.Route, to netip.AddrPort, ok bool) {
	to, err := netns.Destination(client)
	if err != nil || to.Addr() == client.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap() {
		return route, to, false
	}
	host, named := g.names.Host(to.Addr())
	if !named {
		host = policy.HostOf(to.Addr())
	}
	return g.config.Decider.Route(host, to.Port()), to, true
}

// refuse records a connection that the ruleset did not grant.
func (g *Proxy) refuse(client *net.TCPConn) {
	defer reset(client)
	route, _, ok := g.destination(client)
	if !ok {
		return
	}
	if route.Decision.Effect != policy.Deny {
		route.Decision = refusal("the bundle's ruleset does not grant it, though its policy does; compile the bundle again")
	}
	g.config.Decided(connectTo(route), route.Decision)
}

// admit serves a connection that the ruleset granted, if the policy does too.
func (g *Proxy) admit(client *net.TCPConn) {
	if route, to, ok := g.destination(client); ok {
		g.open(client, route, to.Addr())
	} else {
		reset(client)
	}
}

func (g *Proxy) open(client *net.TCPConn, route policy.Route, to netip.Addr) {
	speak, decision := handlerOf(route.Protocol), route.Decision
	switch {
	case decision.Effect == policy.Deny:
	case speak == nil:
		decision = refusal(fmt.Sprintf("this build's gate does not speak %s", route.Protocol))
	case g.config.DryRun && route.Protocol == policy.TCP:
		decision = refusal(fmt.Sprintf("a dry run cannot tell what %s would change", route.Protocol))
	default:
		g.start(&connection{client: client, route: route, to: to, access: connectTo(route)}, speak)
		return
	}
	g.config.Decided(connectTo(route), decision)
	reset(client)
}

// queryStreams returns the taker of the resolver's TCP connections.
func (g *Proxy) queryStreams() func(*net.TCPConn) {
	room := make(chan struct{}, queryStreamLimit)
	return func(conn *net.TCPConn) {
		select {
		case room <- struct{}{}:
		default:
			reset(conn)
			return
		}
		g.running.Go(func() {
			defer func() { <-room }()
			defer conn.Close()
			defer context.AfterFunc(g.ctx, func() { conn.Close() })()
			g.names.ServeStream(conn)
		})
	}
}

func connectTo(route policy.Route) policy.Access {
	return policy.Access{Verb: policy.Connect, Host: route.Host, Port: route.Port}
}

// refusal is a denial for a reason that only the proxy can see.
func refusal(reason string) policy.Decision {
	return policy.Decision{Effect: policy.Deny, Reason: reason, Layers: []policy.Layer{policy.LayerGate}}
}

// reset ends a connection so that its peer sees an error, and not an orderly end.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only once closed
	}
	conn.Close()
}
