// Package http is the egress proxy's handler for the protocol "http". It passes TLS through
// where no rule needs to see the requests. Otherwise it decides each request, inserts
// secrets, forwards the request, and masks secrets in the response.
package http

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	proxytls "github.com/sbxc/sbxc/runner/internal/proxy/tls"
)

// Handler serves the HTTP and TLS connections of one sandbox.
type Handler struct {
	// HoldTime is how long secret masking may delay the end of a response of unknown length
	// while the server is idle. Zero means no limit.
	HoldTime time.Duration

	// server is started by the first inspected connection, so that a launch does not wait.
	started sync.Once
	server  *server
}

// Serve is a [handler.Func]. Plain HTTP is always inspected, because each request names its
// own host.
func (h *Handler) Serve(c *handler.Conn) {
	_ = c.Client.SetReadDeadline(c.Timeout.Deadline()) // the read reports any failure
	first, err := readOpening(c.Client)
	_ = c.Client.SetReadDeadline(time.Time{})
	_, isAddress := c.Route.Host.Addr()
	switch {
	case errors.Is(err, errNotHTTPOrTLS):
		c.Deny(fmt.Sprintf(`%s allows only HTTP and TLS; protocol = "tcp" allows anything`, c.Route.Rules[0]))
	case err != nil:
	case first.ServerName != "" && !isHost(first.ServerName, c.Route.Host):
		c.Deny(fmt.Sprintf("the TLS server name is %q, not %s", truncate(first.ServerName), c.Route.Host))
	case !first.TLS || c.Route.Inspected || c.DryRun:
		h.inspect(c, first)
		return
	case first.ServerName == "" && !isAddress && c.Route.Host != policy.Localhost:
		c.Deny(fmt.Sprintf("the TLS server name is missing, and must be %s", c.Route.Host))
	default:
		if server, ok := c.Connect("https"); ok {
			if _, err := server.Write(first.Read); err == nil {
				c.Relay(server)
				return
			}
		}
	}
	netio.Reset(c.Client)
}

// inspect terminates TLS if the client uses it, and serves the connection's requests.
func (h *Handler) inspect(c *handler.Conn, first opening) {
	h.started.Do(func() { h.server = startServer(c.Shared) })
	s := newSession(c, first, h.HoldTime)
	defer s.finish()
	if !first.TLS {
		h.server.serve(s, s)
	} else if secured, err := proxytls.Terminate(c.Ctx, s, h.server.tls, c.Timeout); err == nil {
		h.server.serve(s, secured)
	}
}

// Close stops the handler. Every call of Serve must have returned.
func (h *Handler) Close() {
	if h.server != nil {
		h.server.stop()
	}
}

// isHost reports whether a name that the workload sent is a spelling of host.
func isHost(name string, host policy.Host) bool {
	parsed, err := policy.ParseHost(name)
	return err == nil && parsed == host
}

// truncate shortens the workload's text for use in a message.
func truncate(text string) string {
	if len(text) > 256 {
		return text[:256] + "..."
	}
	return text
}
