package proxy

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// Config describes the proxy of one run.
type Config struct {
	Decider *policy.Decider
	Plan    bundle.Network
	Layout  policy.Layout
	// Getenv reads the caller's environment, for secrets and proxy settings.
	Getenv func(name string) string
	// Environ is all of it, for the commands that give secrets.
	Environ []string
	// Resolve replaces the lookup of these names. The addresses are checked like any others.
	Resolve map[policy.Host][]netip.Addr
	// Roots holds certificates in PEM that are trusted beside the system's.
	Roots []byte
	// Trust is where, in the sandbox, [Proxy.Files] are to appear.
	Trust trust.Place
	// DryRun refuses whatever may change something: every request but GET, HEAD and
	// OPTIONS, all of tcp and nats, redis commands that write, and a postgres role that can.
	DryRun bool

	// The callbacks may be nil. They are called from many goroutines, and never
	// once [Proxy.Close] has returned.

	// Decided gets each connection and request, allowed or denied. The effect is
	// never [policy.Ask]: by then the question has been answered.
	Decided func(policy.Access, policy.Decision)
	// SecretUsed gets each access that carried a secret.
	SecretUsed func(name string, access policy.Access)
	// Approve answers for a rule that asks. Without it the answer is no.
	Approve func(context.Context, policy.Access) bool
	// QuotaReached is told once of an upload or download budget that is spent.
	// From then on the proxy carries nothing in that direction.
	QuotaReached func(policy.QuotaName)
	// Failed gets each granted access whose server could not be reached or understood.
	Failed func(policy.Access, error)

	// holdTime is that of a [responseBody].
	holdTime time.Duration
}

// complete fills in what is not set.
func (c *Config) complete() {
	c.holdTime = cmp.Or(c.holdTime, 200*time.Millisecond)
	if c.Getenv == nil {
		c.Getenv = func(string) string { return "" }
	}
	if c.Decided == nil {
		c.Decided = func(policy.Access, policy.Decision) {}
	}
	if c.SecretUsed == nil {
		c.SecretUsed = func(string, policy.Access) {}
	}
	if c.QuotaReached == nil {
		c.QuotaReached = func(policy.QuotaName) {}
	}
	if c.Failed == nil {
		c.Failed = func(policy.Access, error) {}
	}
}
