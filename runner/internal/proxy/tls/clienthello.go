package tls

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// HandshakeRecord is the first byte that a TLS client sends.
const HandshakeRecord = 0x16

// ErrNotTLS reports that a client's first bytes are not a valid ClientHello.
var ErrNotTLS = errors.New("not a TLS ClientHello")

// ReadServerName reads a ClientHello and returns its server name, which may be empty. It
// uses crypto/tls as the parser, and aborts the handshake once that has the name.
func ReadServerName(client io.Reader) (name string, err error) {
	parsed := false
	err = tls.Server(readOnlyConn{from: client}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, parsed = hello.ServerName, true
		return nil, io.EOF
	}}).Handshake()
	switch {
	case parsed:
		return name, nil
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return "", err
	}
	return "", ErrNotTLS
}

// readOnlyConn implements as much of [net.Conn] as reading a ClientHello needs. It discards
// the alert that the aborted handshake writes.
type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error)  { return c.from.Read(p) }
func (c readOnlyConn) Write(p []byte) (int, error) { return len(p), nil }
