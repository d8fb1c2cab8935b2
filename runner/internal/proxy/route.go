package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// proxiedLookupTimeout bounds a lookup when there is an upstream proxy, because such a host
// may have no working resolver.
const proxiedLookupTimeout = 2 * time.Second

func (c *connection) Authorize(ctx context.Context, access policy.Access, decide func(policy.Route) policy.Decision, resolve func() (*handler.Target, error)) (*handler.Target, policy.Decision, error) {
	first := decide(c.Route)
	decision := c.askIfNeeded(ctx, access, first)
	var target *handler.Target
	var err error
	if decision.Effect == policy.Allow {
		target, err = resolve()
	}
	if target != nil {
		// An access that has been approved is not put to the approver a second time.
		if second := decide(target.Route); second.Effect == policy.Deny || first.Effect != policy.Ask {
			decision = c.askIfNeeded(ctx, access, second)
		}
	}
	c.Decided(access, decision)
	if decision.Effect == policy.Deny {
		return nil, decision, nil
	}
	return target, decision, err
}

// askIfNeeded turns a decision that requires approval into an allow or a denial.
func (c *connection) askIfNeeded(ctx context.Context, access policy.Access, decision policy.Decision) policy.Decision {
	if decision.Effect != policy.Ask {
		return decision
	}
	switch approve := c.events.Approve; {
	case approve == nil:
		decision.Effect, decision.Reason = policy.Deny, decision.Reason+", and there is no approver"
	case approve(ctx, access):
		decision.Effect, decision.Reason = policy.Allow, decision.Reason+", which was given"
	default:
		decision.Effect, decision.Reason = policy.Deny, decision.Reason+", which was not given"
	}
	return decision
}

func (c *connection) Resolve(ctx context.Context, scheme string) (*handler.Target, error) {
	t := &handler.Target{Route: c.Route, Tunnel: scheme == "https"}
	var err error
	if t.UpstreamProxy, err = c.proxy.upstreamProxy(&url.URL{Scheme: scheme, Host: t.HostPort()}); err != nil {
		return nil, err
	}
	proxied := t.UpstreamProxy != nil
	if proxied {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedLookupTimeout)
		defer cancel()
	}
	all, err := c.lookup(ctx)
	if err != nil && (!proxied || netio.IsQuotaError(err)) {
		return nil, err
	}
	for i, addr := range all {
		switch route := c.Route.Resolved(addr.Unmap()); {
		case route.Decision.Effect == policy.Deny && proxied:
			// The upstream proxy chooses among the addresses, so all of them must be allowed.
			return &handler.Target{Route: route}, nil
		case route.Decision.Effect == policy.Deny:
			if i == 0 {
				t.Route = route
			}
		case t.Addresses == nil || proxied && len(route.Rules) < len(t.Route.Rules):
			t.Route, t.Addresses = route, []netip.Addr{addr.Unmap()}
		case slices.Equal(route.Rules, t.Route.Rules):
			t.Addresses = append(t.Addresses, addr.Unmap())
		}
	}
	return t, nil
}

// lookup returns all addresses of the connection's host, before the policy checks them.
func (c *connection) lookup(ctx context.Context) (all []netip.Addr, err error) {
	host := c.Route.Host
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if given := c.proxy.config.Resolve[host]; len(given) > 0 {
		return given, nil
	}
	if host == policy.Localhost {
		both := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		if c.To.Is6() {
			slices.Reverse(both)
		}
		return both, nil
	}
	// Under a wildcard rule the workload chooses the name, so a lookup can exfiltrate data.
	if _, err := c.proxy.upload.take(len(host)); err != nil {
		return nil, err
	}
	err = c.Timeout.Run(ctx, func(ctx context.Context) (err error) {
		all, err = c.proxy.config.Lookup(ctx, "ip", string(host))
		if dns := new(net.DNSError); errors.As(err, &dns) {
			// The full error would reveal the address of the host's resolver to the workload.
			return fmt.Errorf("cannot look up %s: %s", host, dns.Err)
		}
		return err
	})
	return all, err
}
