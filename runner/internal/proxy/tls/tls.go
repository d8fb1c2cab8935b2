// Package tls does the egress proxy's TLS work. It reads the server name from a ClientHello,
// terminates the workload's TLS, and opens verified TLS connections to servers.
package tls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// cachedSessions bounds the TLS sessions that are kept for resumption.
const cachedSessions = 64

// Client opens TLS connections to servers.
type Client struct {
	// ExtraRoots holds, in DER, the roots that are trusted in addition to the system's.
	ExtraRoots [][]byte
	// Config returns the shared settings, which the caller must not change. The first call
	// loads the system's roots, so that a launch does not wait for them.
	Config func() *tls.Config

	timeout netio.ConnectTimeout
}

// NewClient returns a client that trusts the system's roots and those in extraRoots, which
// is PEM text and may be empty.
func NewClient(extraRoots []byte, timeout netio.ConnectTimeout) (*Client, error) {
	c := &Client{ExtraRoots: trust.Certificates(extraRoots), timeout: timeout}
	if len(c.ExtraRoots) == 0 && len(extraRoots) > 0 {
		return nil, errors.New("the extra roots hold no certificate in PEM form")
	}
	var roots []*x509.Certificate
	for i, der := range c.ExtraRoots {
		root, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("extra root %d: %w", i+1, err)
		}
		roots = append(roots, root)
	}
	c.Config = sync.OnceValue(func() *tls.Config {
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		for _, root := range roots {
			pool.AddCert(root)
		}
		return &tls.Config{RootCAs: pool, ClientSessionCache: tls.NewLRUClientSessionCache(cachedSessions)}
	})
	return c, nil
}

// Handshake starts TLS with a server, offers it the ALPN protocols, and verifies its
// certificate. It closes conn on failure.
func (c *Client) Handshake(ctx context.Context, conn net.Conn, serverName string, protocols ...string) (*tls.Conn, error) {
	config := c.Config().Clone()
	config.ServerName, config.NextProtos = serverName, protocols
	secured := tls.Client(conn, config)
	if err := c.timeout.Run(ctx, secured.HandshakeContext); err != nil {
		conn.Close()
		if unverified := new(tls.CertificateVerificationError); errors.As(err, &unverified) {
			err = fmt.Errorf("%w; to trust a private CA, give the run its root certificate", err)
		}
		return nil, err
	}
	return secured, nil
}

// Terminate acts as the TLS server for the workload's connection. It returns the TLS layer
// even if the handshake fails, so that nothing is written beneath it afterwards.
func Terminate(ctx context.Context, conn net.Conn, config *tls.Config, timeout netio.ConnectTimeout) (*tls.Conn, error) {
	secured := tls.Server(conn, config)
	return secured, timeout.Run(ctx, secured.HandshakeContext)
}
