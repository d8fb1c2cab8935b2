package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// serveWeb serves the http protocol. Plain requests are always read, since each
// names its own host. TLS passes through unless a rule needs to see inside.
func serveWeb(c *connection) {
	_ = c.client.SetReadDeadline(c.gate.patience()) // the read meets any failure
	first, err := readOpening(c.client)
	_ = c.client.SetReadDeadline(time.Time{})
	inspected := c.route.Inspected || c.gate.config.DryRun
	_, address := c.route.Host.Addr()
	switch {
	case errors.Is(err, errNotWeb):
		c.deny(fmt.Sprintf(`%s speaks only HTTP and TLS; protocol = "tcp" allows anything`, c.route.Rules[0]))
	case err != nil:
	case !first.tls:
		c.inspect(first, nil)
		return
	case first.serverName != "" && !c.isHost(first.serverName):
		c.deny(fmt.Sprintf("the TLS server name is %q, not %s", clip(first.serverName), c.route.Host))
	case inspected:
		c.inspect(first, c.gate.web.tlsConfig(c.gate))
		return
	case first.serverName == "" && !address && c.route.Host != policy.Localhost:
		c.deny(fmt.Sprintf("TLS names no server, and must name %s", c.route.Host))
	default:
		if server, ok := c.connect(true); ok {
			if _, err := server.Write(first.read); err == nil {
				c.relay(server)
				return
			}
		}
	}
	reset(c.client)
}

// isHost reports whether a name from the wire is the connection's host.
func (c *connection) isHost(name string) bool {
	host, err := policy.ParseHost(name)
	return err == nil && host == c.route.Host
}

// clip shortens a workload's text for a message.
func clip(text string) string {
	if len(text) > 256 {
		return text[:256] + "..."
	}
	return text
}

// inspect serves the connection's requests one by one, ending TLS if config is set.
func (c *connection) inspect(first opening, config *tls.Config) {
	s := newSession(c, first)
	defer s.finish()
	if config == nil {
		c.gate.web.serve(c.gate, s, s)
		return
	}
	secured := tls.Server(s, config)
	if _, err := inTime(c.ctx, c.gate, func(ctx context.Context) (bool, error) { return true, secured.HandshakeContext(ctx) }); err == nil {
		c.gate.web.serve(c.gate, s, secured)
	}
}
