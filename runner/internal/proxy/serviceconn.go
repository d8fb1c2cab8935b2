package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"unicode"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// serviceConn is a connection to postgres, redis or nats.
type serviceConn struct {
	*connection
	target *target
	login  *login
	// inside and outside are the client and the server, above TLS if there is any.
	inside, outside net.Conn
	socket          *serverConn
}

func newServiceConn(c *connection) *serviceConn { return &serviceConn{connection: c, inside: c.client} }

// reportedError is a refusal that has been recorded already.
type reportedError struct{ service.Refusal }

func (e reportedError) Unwrap() error { return e.Refusal }

// grant decides the connection, and resolves its name.
func (s *serviceConn) grant() error {
	found, decision, err := s.authorize(s.ctx, s.access,
		func(route policy.Route) policy.Decision { return route.Decision },
		func() (*target, error) { return s.resolve(s.ctx, "") })
	if s.target = found; decision.Effect == policy.Deny {
		return reportedError{service.Refusal(decision.Reason)}
	}
	return err
}

// open dials the server, which has quota.connect_timeout to finish the login.
func (s *serviceConn) open() (err error) {
	if s.socket, err = s.dial(s.ctx, s.target); err != nil {
		return err
	}
	s.outside = s.socket
	return s.socket.SetDeadline(s.gate.patience())
}

func (s *serviceConn) secureOutside() error {
	secured, err := s.secure(s.ctx, s.socket, string(s.route.Host))
	if err != nil {
		return fmt.Errorf("TLS: %w", err)
	}
	s.outside = secured
	return nil
}

// secureInside ends the client's TLS with the run's authority.
func (s *serviceConn) secureInside() error {
	secured := tls.Server(s.inside, &tls.Config{SessionTicketsDisabled: true, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.gate.authority.Certificate(s.route.Host)
	}})
	s.inside = secured
	_, err := inTime(s.ctx, s.gate, func(ctx context.Context) (bool, error) { return true, secured.HandshakeContext(ctx) })
	return err
}

// sniff waits for the client's first byte, and ends TLS if that starts it.
func (s *serviceConn) sniff() (secured bool, err error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(s.client, first); err != nil {
		return false, err
	}
	s.inside = &rewound{TCPConn: s.client, unread: first}
	if first[0] != tlsHandshakeRecord {
		return false, nil
	}
	return true, s.secureInside()
}

// rewound is a socket with its first byte put back.
type rewound struct {
	*net.TCPConn
	unread []byte
}

func (r *rewound) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.TCPConn.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// report records an error as a denial or as a server's fault, and words it for the client.
func (s *serviceConn) report(err error) string {
	switch {
	case errors.As(err, new(reportedError)):
		return "sbxc: denied: " + err.Error()
	case errors.As(err, new(service.Refusal)):
		reason := s.clean(err.Error())
		s.deny(reason)
		return "sbxc: denied: " + reason
	case isSpent(err):
		return "sbxc: " + err.Error()
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = timeoutError{s.gate.policy.DescribeQuota(policy.QuotaConnectTimeout)}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the server hung up")
	}
	// A socket's error names the host's own address, which is not the workload's business.
	if op := new(net.OpError); errors.As(err, &op) && op.Source != nil {
		err = op.Err
	}
	cause := s.clean(err.Error())
	s.fail(s.access, errors.New(cause))
	return fmt.Sprintf("sbxc: %s failed: %s", s.access, cause)
}

// clean makes one short line of a text that may quote the server, without the password.
func (s *serviceConn) clean(text string) string {
	masked := []byte(text)
	if s.login != nil {
		secrets.NewMask(s.login.Password).Apply(masked)
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, string(masked[:min(len(masked), 1024)]))
}
