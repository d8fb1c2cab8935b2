package runner

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
)

// proxyConfig returns the caller's settings for the egress proxy, and the callbacks that turn
// its work into events.of(0).
func proxyConfig(c *config, events *router, approvals *approvals, stopper *stopper) proxy.Config {
	config := proxy.Config{
		Getenv: c.getenv, Environ: c.Env, Roots: c.Roots, DryRun: c.DryRun, FreePorts: c.Ports == FreePorts,
		Decided: func(access policy.Access, decision policy.Decision) {
			if decision.Effect == policy.Deny {
				events.of(0).deny(access, decision.Reason)
			} else {
				events.of(0).announce(Event{Kind: Allowed, Access: access, Message: fmt.Sprintf("%s (%s)", access, decision.Reason)})
			}
		},
		// A client often retries, so each failure is reported once.
		Failed: func(access policy.Access, err error) {
			events.of(0).warnOnce(fmt.Sprintf("%s failed (%v)", access, err))
		},
		SecretUsed: func(name string, access policy.Access) {
			events.of(0).announce(Event{
				Kind: SecretUsed, Access: policy.Access{Verb: policy.SendSecret, Name: name, Host: access.Host},
				Message: fmt.Sprintf("secret %s went with %s", name, access),
			})
		},
		QuotaReached: func(name policy.QuotaName) { stopper.stop(quotaReached(c.policy, name)) },
	}
	if c.Approve != nil {
		config.Approve = approvals.ask
	}
	return config
}
