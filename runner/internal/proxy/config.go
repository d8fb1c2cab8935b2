package proxy

import (
	"cmp"
	"context"
	"net"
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
	// Environ is the caller's whole environment, for the commands that print secrets.
	Environ []string
	// Resolve replaces the lookup of these names. The addresses are checked like any others.
	Resolve map[policy.Host][]netip.Addr
	// Roots holds PEM certificates that are trusted in addition to the system's.
	Roots []byte
	// Trust is where, in the sandbox, [Proxy.Files] are to appear.
	Trust trust.Location
	// DryRun refuses whatever could change something: HTTP methods other than GET, HEAD and
	// OPTIONS, tcp connections, NATS messages, Redis commands that write, and PostgreSQL roles
	// that can write.
	DryRun bool
	// FreePorts publishes the sandbox's ports on free ones, and not under their own numbers.
	FreePorts bool
	// NoPorts binds none on the host, which leaves only [Proxy.DialPublished].
	NoPorts bool

	// Lookup resolves the names that Resolve does not list. The default is the host's resolver.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// HoldTime is how long secret masking may delay the end of a streamed HTTP response while
	// the server is idle. The default is 200 ms.
	HoldTime time.Duration

	// The callbacks may be nil. They are called from many goroutines, and never
	// once [Proxy.Close] has returned.

	Events
	// EventsOf replaces Events for the workload's connection from a local port. It is called before anything is sent there.
	EventsOf func(port uint16) Events
	// QuotaReached is called once when quota.upload or quota.download is used up. From then on
	// the proxy forwards nothing in that direction.
	QuotaReached func(policy.QuotaName)
}

// Events are the callbacks that concern one connection.
type Events struct {
	// Decided is called for each connection and request, allowed or denied, and for each
	// denied NATS message. The effect is never [policy.Ask], because the approver has already
	// answered.
	Decided func(policy.Access, policy.Decision)
	// SecretUsed is called for each access that carried a secret.
	SecretUsed func(name string, access policy.Access)
	// Approve decides an access whose rule requires approval. If it is nil, the access is
	// denied.
	Approve func(context.Context, policy.Access) bool
	// Failed is called for each granted access whose server was unreachable or broke the
	// protocol.
	Failed func(policy.Access, error)
}

// eventsOf returns the callbacks for a connection that the workload has made.
func (c *Config) eventsOf(client *net.TCPConn) Events {
	if from, known := client.RemoteAddr().(*net.TCPAddr); known && c.EventsOf != nil {
		return c.EventsOf(uint16(from.Port))
	}
	return c.Events
}

func (c *Config) setDefaults() {
	c.HoldTime = cmp.Or(c.HoldTime, 200*time.Millisecond)
	if c.Lookup == nil {
		c.Lookup = net.DefaultResolver.LookupNetIP
	}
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
