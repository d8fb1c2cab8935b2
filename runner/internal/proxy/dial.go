package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/sbxc/sbxc/policy"
)

const (
	// stagger is how long one address has before the next is tried beside it.
	stagger = 250 * time.Millisecond
	// proxiedLookupTime bounds a lookup on a host that may have no resolver at all.
	proxiedLookupTime = 2 * time.Second
)

// target is a route with its name resolved.
type target struct {
	// route is narrowed to the rules that grant the addresses, and may be a denial.
	route     policy.Route
	addresses []netip.Addr
	// proxy is the host's, or nil. With it there may be no addresses.
	proxy *url.URL
	// tunnel says that the proxy is asked to CONNECT, and is not sent requests.
	tunnel bool
}

func (t *target) authority() string {
	return net.JoinHostPort(string(t.route.Host), strconv.Itoa(int(t.route.Port)))
}

// onLoopback reports whether traffic to the target stays on this machine.
func (t *target) onLoopback() bool {
	return t.proxy == nil && !slices.ContainsFunc(t.addresses, func(a netip.Addr) bool { return !a.IsLoopback() })
}

// resolve looks the connection's name up, and keeps the addresses that the policy
// lets it lead to. The scheme, if there is one, selects the host's proxy.
func (c *connection) resolve(ctx context.Context, scheme string) (*target, error) {
	t := &target{route: c.route, tunnel: scheme == "https"}
	var err error
	if t.proxy, err = c.gate.proxyFor(&url.URL{Scheme: scheme, Host: t.authority()}); err != nil {
		return nil, err
	}
	if t.proxy != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedLookupTime)
		defer cancel()
	}
	all, err := c.addresses(ctx)
	if err != nil && (t.proxy == nil || isSpent(err)) {
		return nil, err
	}
	for i, addr := range all {
		switch route := c.route.Resolved(addr.Unmap()); {
		case route.Decision.Effect == policy.Deny && t.proxy != nil:
			// The proxy chooses among the addresses, so each must be open.
			return &target{route: route}, nil
		case route.Decision.Effect == policy.Deny:
			if i == 0 {
				t.route = route
			}
		case t.addresses == nil || t.proxy != nil && len(route.Rules) < len(t.route.Rules):
			t.route, t.addresses = route, []netip.Addr{addr.Unmap()}
		case slices.Equal(route.Rules, t.route.Rules):
			t.addresses = append(t.addresses, addr.Unmap())
		}
	}
	return t, nil
}

func (c *connection) addresses(ctx context.Context) ([]netip.Addr, error) {
	host := c.route.Host
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if given := c.gate.config.Resolve[host]; len(given) > 0 {
		return given, nil
	}
	if host == policy.Localhost {
		both := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		if c.to.Is6() {
			slices.Reverse(both)
		}
		return both, nil
	}
	// Under a wildcard, the name is text of the workload's that leaves the machine.
	if _, spent := c.gate.upload.take(len(host)); spent != nil {
		return nil, spent
	}
	return inTime(ctx, c.gate, func(ctx context.Context) ([]netip.Addr, error) {
		all, err := c.gate.lookup(ctx, "ip", string(host))
		if dns := new(net.DNSError); errors.As(err, &dns) {
			// The whole text names the host's resolver, which is not the workload's business.
			return nil, fmt.Errorf("cannot look up %s: %s", host, dns.Err)
		}
		return all, err
	})
}

// timeoutError says that quota.connect_timeout ran out.
type timeoutError struct{ quota string }

func (e timeoutError) Error() string { return "no answer within " + e.quota }

// inTime holds one step of connecting to quota.connect_timeout.
func inTime[T any](ctx context.Context, g *Proxy, step func(context.Context) (T, error)) (T, error) {
	deadline := g.patience()
	if deadline.IsZero() {
		return step(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	result, err := step(ctx)
	if err != nil && !time.Now().Before(deadline) {
		err = timeoutError{g.policy.DescribeQuota(policy.QuotaConnectTimeout)}
	}
	return result, err
}

// dial connects to a target. What passes is charged to the run's budgets.
func (c *connection) dial(ctx context.Context, t *target) (*serverConn, error) {
	conn, err := inTime(ctx, c.gate, func(ctx context.Context) (net.Conn, error) {
		if t.proxy != nil {
			return c.gate.dialProxy(ctx, t)
		}
		return dialAny(ctx, t.addresses, t.route.Port)
	})
	if err != nil {
		return nil, err
	}
	c.own(conn)
	return &serverConn{Conn: conn, owner: c}, nil
}

// secure starts TLS with a server, and verifies its certificate.
func (c *connection) secure(ctx context.Context, conn net.Conn, serverName string, protocols ...string) (*tls.Conn, error) {
	config := c.gate.upstreamTLS().Clone()
	config.ServerName, config.NextProtos = serverName, protocols
	secured, err := inTime(ctx, c.gate, func(ctx context.Context) (*tls.Conn, error) {
		secured := tls.Client(conn, config)
		return secured, secured.HandshakeContext(ctx)
	})
	if err != nil {
		conn.Close()
		if unverified := new(tls.CertificateVerificationError); errors.As(err, &unverified) {
			err = fmt.Errorf("%w; --ca adds a root", err)
		}
		return nil, err
	}
	return secured, nil
}

// dialAny returns the first connection that opens, so that a family without a route
// or a dead address costs little time.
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
	var won net.Conn
	var firstErr error
	for pending := 0; pending > 0 || won == nil && len(addresses) > 0; {
		var next <-chan time.Time
		if won == nil && len(addresses) > 0 {
			go func(addr netip.Addr) {
				conn, err := dial(ctx, addr)
				attempts <- attempt{conn, err}
			}(addresses[0])
			addresses, pending, next = otherFamilyFirst(addresses[1:], addresses[0]), pending+1, time.After(stagger)
		}
		select {
		case <-next:
		case a := <-attempts:
			switch pending--; {
			case a.err == nil && won == nil:
				won = a.conn
				cancel()
			case a.err == nil:
				a.conn.Close()
			case firstErr == nil:
				firstErr = a.err
			}
		}
	}
	if won == nil {
		return nil, firstErr
	}
	return won, nil
}

func otherFamilyFirst(addresses []netip.Addr, tried netip.Addr) []netip.Addr {
	i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Is4() != tried.Is4() })
	if i <= 0 {
		return addresses
	}
	return slices.Concat(addresses[i:i+1], addresses[:i], addresses[i+1:])
}
