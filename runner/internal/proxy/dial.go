package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
)

// fallbackDelay is how long one address is tried before the next is tried in parallel.
const fallbackDelay = 250 * time.Millisecond

func (c *connection) Dial(ctx context.Context, t *handler.Target) (handler.ServerConn, error) {
	var conn net.Conn
	err := c.Timeout.Run(ctx, func(ctx context.Context) (err error) {
		if t.UpstreamProxy != nil {
			conn, err = c.proxy.dialUpstreamProxy(ctx, t)
		} else {
			conn, err = dialAny(ctx, t.Addresses, t.Route.Port)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.track(conn)
	return &serverConn{Conn: conn, owner: c}, nil
}

// dialAny returns the first connection that succeeds, so that an address family without a
// route, or an unreachable address, costs little time.
func dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (net.Conn, error) {
	if len(addresses) == 0 {
		return nil, errors.New("the name has no address")
	}
	dial := func(ctx context.Context, addr netip.Addr) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
	}
	if len(addresses) == 1 {
		return dial(ctx, addresses[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt)
	var winner net.Conn
	var firstErr error
	for pending := 0; pending > 0 || winner == nil && len(addresses) > 0; {
		var next <-chan time.Time
		if winner == nil && len(addresses) > 0 {
			go func(addr netip.Addr) {
				conn, err := dial(ctx, addr)
				attempts <- attempt{conn, err}
			}(addresses[0])
			addresses, pending, next = otherFamilyFirst(addresses[1:], addresses[0]), pending+1, time.After(fallbackDelay)
		}
		select {
		case <-next:
		case a := <-attempts:
			switch pending--; {
			case a.err == nil && winner == nil:
				winner = a.conn
				cancel()
			case a.err == nil:
				a.conn.Close()
			case firstErr == nil:
				firstErr = a.err
			}
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}

func otherFamilyFirst(addresses []netip.Addr, tried netip.Addr) []netip.Addr {
	i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Is4() != tried.Is4() })
	if i <= 0 {
		return addresses
	}
	return slices.Concat(addresses[i:i+1], addresses[:i], addresses[i+1:])
}
