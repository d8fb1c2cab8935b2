// Package service holds what the egress proxy's postgres, redis and nats handlers share:
// the connection with its optional TLS on both sides, the login from a secret, the errors,
// and the means to answer a pipelining client in order.
package service

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"unicode"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	proxytls "github.com/sbxc/sbxc/runner/internal/proxy/tls"
)

// DeniedPrefix starts the text of a denial that is sent to a client.
const DeniedPrefix = "sbxc: denied: "

// maxMessage bounds the text of an error that may quote a server.
const maxMessage = 1024

// IsProtocol reports whether the proxy itself logs in to the servers of a protocol.
func IsProtocol(protocol policy.Protocol) bool {
	return protocol == policy.Postgres || protocol == policy.Redis || protocol == policy.NATS
}

// Conn is a connection to a PostgreSQL, Redis or NATS server.
type Conn struct {
	*handler.Conn
	// Target is set by [Conn.AuthorizeTarget].
	Target *handler.Target
	// Credential is set by [Conn.Use]. It is nil if the workload logs in by itself.
	Credential *Credential
	// Inside is the client and Outside the server, each above its TLS if it has any.
	Inside, Outside net.Conn
	// Socket is the server's connection beneath any TLS. It is set by [Conn.DialServer].
	Socket handler.ServerConn
}

// NewConn wraps a connection that has not been authorized yet.
func NewConn(c *handler.Conn) *Conn { return &Conn{Conn: c, Inside: c.Client} }

// AuthorizeTarget decides the connection and resolves its host.
func (c *Conn) AuthorizeTarget() error {
	target, decision, err := c.AuthorizeConnection("")
	if decision.Effect == policy.Deny {
		return recordedRefusal{Refusal(decision.Reason)}
	}
	c.Target = target
	return err
}

// DialServer connects to the server, which then has quota.connect_timeout to finish the login.
func (c *Conn) DialServer() (err error) {
	if c.Socket, err = c.Dial(c.Ctx, c.Target); err != nil {
		return err
	}
	c.Outside = c.Socket
	return c.Socket.SetDeadline(c.Timeout.Deadline())
}

// StartServerTLS starts TLS with the server, offers it the ALPN protocols, and verifies its
// certificate.
func (c *Conn) StartServerTLS(protocols ...string) error {
	secured, err := c.TLS.Handshake(c.Ctx, c.Socket, string(c.Route.Host), protocols...)
	if err != nil {
		return fmt.Errorf("TLS: %w", err)
	}
	c.Outside = secured
	return nil
}

// TerminateClientTLS terminates the client's TLS with a certificate from the run's authority,
// and accepts the ALPN protocols.
func (c *Conn) TerminateClientTLS(protocols ...string) (err error) {
	config := &tls.Config{NextProtos: protocols, SessionTicketsDisabled: true, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return c.Authority.Certificate(c.Route.Host)
	}}
	c.Inside, err = proxytls.Terminate(c.Ctx, netio.QuickAckConn{Conn: c.Inside}, config, c.Timeout)
	return err
}

// DetectClientTLS waits for the client's first byte, and terminates TLS if it starts a handshake.
func (c *Conn) DetectClientTLS(protocols ...string) (secured bool, err error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(c.Client, first); err != nil {
		return false, err
	}
	c.Inside = &netio.ReplayConn{Conn: c.Client, Unread: first}
	if first[0] != proxytls.HandshakeRecord {
		return false, nil
	}
	return true, c.TerminateClientTLS(protocols...)
}

// Report records an error as a denial or as a server's failure, and returns its text for
// the client.
func (c *Conn) Report(err error) string {
	switch {
	case errors.As(err, new(recordedRefusal)):
		return DeniedPrefix + err.Error()
	case errors.As(err, new(Refusal)):
		reason := c.Sanitize(err.Error())
		c.Deny(reason)
		return DeniedPrefix + reason
	case netio.IsQuotaError(err):
		return "sbxc: " + err.Error()
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = c.Timeout.Err()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the server closed the connection")
	}
	// The full socket error would reveal the host's own address to the workload.
	if op := new(net.OpError); errors.As(err, &op) && op.Source != nil {
		err = op.Err
	}
	cause := c.Sanitize(err.Error())
	c.Fail(c.Access, errors.New(cause))
	return fmt.Sprintf("sbxc: %s failed: %s", c.Access, cause)
}

// Sanitize turns text that may quote the server into one short line, with the password masked.
func (c *Conn) Sanitize(text string) string {
	masked := []byte(text)
	if c.Credential != nil {
		secrets.NewMask(c.Credential.Password).Apply(masked)
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, string(masked[:min(len(masked), maxMessage)]))
}
