// Package handler defines what the egress proxy gives to a protocol handler. Package proxy
// imports the handlers (http, postgres, redis and nats), and they reach it only through
// these types.
package handler

import (
	"context"
	"net"
	"net/netip"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	proxytls "github.com/sbxc/sbxc/runner/internal/proxy/tls"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// Func serves one granted connection. All of its sockets are closed when it returns.
type Func func(c *Conn)

// Shared holds what is the same for all connections of one sandbox.
type Shared struct {
	Decider *policy.Decider
	Policy  *policy.Policy
	DryRun  bool
	Timeout netio.ConnectTimeout
	Broker  *secrets.Broker
	TLS     *proxytls.Client
	// Authority is nil if no rule needs the workload's TLS to be terminated.
	Authority *trust.Authority
}

// Conn is one connection of the workload.
type Conn struct {
	*Shared
	Network

	// Ctx is canceled when the handler returns or the proxy closes.
	Ctx    context.Context
	Client *net.TCPConn
	// To is the address that the workload connected to.
	To netip.Addr
	// Route is the policy's route before the name is resolved. [Target.Route] is narrower.
	Route policy.Route
	// Access is the access that the connection itself is reported as.
	Access policy.Access

	// Decided and SecretUsed record events. See the fields of proxy.Events.
	Decided    func(policy.Access, policy.Decision)
	SecretUsed func(name string, access policy.Access)
}

// Network is the part of a connection that package proxy implements: routing, dialing and
// quotas. A handler opens no socket in any other way.
type Network interface {
	// Authorize decides an access twice: before resolve is called, because a lookup already
	// sends data out, and again on the route of the resolved addresses. It asks for approval
	// where a rule requires that, and records the decision. The target is nil if the access
	// is denied or the lookup failed.
	Authorize(ctx context.Context, access policy.Access, decide func(policy.Route) policy.Decision, resolve func() (*Target, error)) (*Target, policy.Decision, error)
	// Resolve looks up the connection's host, and keeps the addresses that the policy allows
	// for it. The scheme, "http" or "https", selects an upstream proxy; "" selects none.
	Resolve(ctx context.Context, scheme string) (*Target, error)
	// Dial connects to a target that Authorize returned.
	Dial(ctx context.Context, target *Target) (ServerConn, error)
	// Relay copies bytes between the client and a server until both directions have ended.
	Relay(server ServerConn)
	// Fail records a server's failure, unless the end of the run or a quota caused it.
	Fail(access policy.Access, err error)

	// BeginUpload declares that the handler holds data of the workload, which the end of the
	// run must wait for. The argument of end says whether all of it was sent.
	BeginUpload() (end func(whole bool))
	// AbandonUpload resets the sockets that Dial opened, so that a part of an upload does not
	// look like the whole, and records the cause.
	AbandonUpload(cause error)
	// AwaitSent is [netio.AwaitSent] for every socket that Dial opened.
	AwaitSent() bool
	// DoneSending declares that all of the workload's data has been forwarded, so that
	// closing the proxy need not wait for this connection.
	DoneSending()
	// CloseAll closes the client's socket and every socket that Dial opened.
	CloseAll()

	// TryTakeSlot counts an additional server connection against quota.connections, and
	// reports false if that quota is reached. FreeSlot undoes it.
	TryTakeSlot() bool
	FreeSlot()
	// UploadErr returns a [netio.QuotaError] once quota.upload is exceeded, and nil before.
	UploadErr() error
}

// ServerConn is a connection to a server. Its reads and writes count against
// quota.download and quota.upload.
type ServerConn interface {
	net.Conn
	// NetConn returns the underlying connection, on which nothing is counted.
	NetConn() net.Conn
}

// AuthorizeConnection is [Network.Authorize] for the connection as a whole.
func (c *Conn) AuthorizeConnection(scheme string) (*Target, policy.Decision, error) {
	return c.Authorize(c.Ctx, c.Access,
		func(route policy.Route) policy.Decision { return route.Decision },
		func() (*Target, error) { return c.Resolve(c.Ctx, scheme) })
}

// Connect authorizes the connection and dials its server. It records a denial or a failure,
// and then returns false.
func (c *Conn) Connect(scheme string) (server ServerConn, ok bool) {
	target, _, err := c.AuthorizeConnection(scheme)
	if target != nil {
		server, err = c.Dial(c.Ctx, target)
	}
	if err != nil {
		c.Fail(c.Access, err)
	}
	return server, server != nil
}

// Deny records that the proxy refused the connection.
func (c *Conn) Deny(reason string) { c.Decided(c.Access, Denial(reason)) }

// Denial returns a denial for a reason that only the proxy can detect.
func Denial(reason string) policy.Decision {
	return policy.Decision{Effect: policy.Deny, Reason: reason, Layers: []policy.Layer{policy.LayerGate}}
}
