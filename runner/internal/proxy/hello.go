package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

const (
	tlsHandshakeRecord = 0x16
	largestHello       = 128 << 10
	longestMethod      = 24
)

// opening is what a client's first bytes show.
type opening struct {
	// read holds those bytes, which have yet to be passed on.
	read       []byte
	tls        bool
	serverName string
}

var errNotWeb = errors.New("neither HTTP nor TLS")

// readOpening reads enough to tell HTTP from TLS, and for TLS the whole ClientHello.
func readOpening(client io.Reader) (opening, error) {
	var seen bytes.Buffer
	client = io.TeeReader(io.LimitReader(client, largestHello), &seen)
	for piece := make([]byte, 2048); ; {
		if _, err := client.Read(piece); err != nil {
			return opening{}, err
		}
		start := seen.Bytes()
		if len(start) > 0 && start[0] == tlsHandshakeRecord {
			name, err := serverName(io.MultiReader(bytes.NewReader(bytes.Clone(start)), client))
			return opening{read: seen.Bytes(), tls: true, serverName: name}, err
		}
		end := bytes.IndexFunc(start, func(r rune) bool { return (r|0x20 < 'a' || r|0x20 > 'z') && r != '-' })
		switch {
		case end > 0 && end <= longestMethod && start[end] == ' ':
			return opening{read: start}, nil
		case end >= 0 || len(start) > longestMethod:
			return opening{}, errNotWeb
		}
	}
}

// serverName has crypto/tls parse a ClientHello, and stops it there.
func serverName(hello io.Reader) (name string, err error) {
	err = errNotWeb
	failure := tls.Server(listenOnly{from: hello}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		name, err = info.ServerName, nil
		return nil, io.EOF
	}}).Handshake()
	if err != nil && (errors.Is(failure, io.ErrUnexpectedEOF) || errors.Is(failure, io.EOF)) {
		err = failure
	}
	return name, err
}

// listenOnly is enough of a connection for the start of a handshake.
type listenOnly struct {
	net.Conn
	from io.Reader
}

func (l listenOnly) Read(p []byte) (int, error)  { return l.from.Read(p) }
func (l listenOnly) Write(p []byte) (int, error) { return len(p), nil }
