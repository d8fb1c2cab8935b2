package runner

import (
	"context"
	"fmt"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
)

// proxyConfig returns the caller's settings for the egress proxy, and the callbacks that turn
// its work into events.
func proxyConfig(c *config, events *router, approvals *approvals, stopper *stopper) proxy.Config {
	return proxy.Config{
		Getenv: c.getenv, Environ: c.Env, Roots: c.Roots, DryRun: c.DryRun, FreePorts: c.Ports == FreePorts, NoPorts: c.Ports == NoPorts,
		Events:       proxyEvents(func() *eventLog { return events.session }, approvals),
		QuotaReached: func(name policy.QuotaName) { stopper.stop(quotaReached(c.policy, name)) },
		EventsOf: func(port uint16) proxy.Events {
			id := events.ownerOfPort(port)
			return proxyEvents(func() *eventLog { return events.of(id) }, approvals)
		},
	}
}

// proxyEvents asks for the log each time, since a connection can outlast its command.
func proxyEvents(log func() *eventLog, approvals *approvals) proxy.Events {
	events := proxy.Events{
		Decided: func(access policy.Access, decision policy.Decision) {
			if decision.Effect == policy.Deny {
				log().deny(access, decision.Reason)
			} else {
				log().announce(Event{Kind: Allowed, Access: access, Message: fmt.Sprintf("%s (%s)", access, decision.Reason)})
			}
		},
		// A client often retries, so each failure is reported once.
		Failed: func(access policy.Access, err error) {
			log().warnOnce(fmt.Sprintf("%s failed (%v)", access, err))
		},
		SecretUsed: func(name string, access policy.Access) {
			log().announce(Event{
				Kind: SecretUsed, Access: policy.Access{Verb: policy.SendSecret, Name: name, Host: access.Host},
				Message: fmt.Sprintf("secret %s went with %s", name, access),
			})
		},
	}
	if approvals.approve != nil {
		events.Approve = func(ctx context.Context, access policy.Access) bool { return approvals.askFor(ctx, log, access) }
	}
	return events
}
