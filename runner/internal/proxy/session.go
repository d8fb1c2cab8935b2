package proxy

import (
	"context"
	"net"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// session is a connection whose HTTP requests the proxy reads. To the HTTP server it
// is the client's socket, with the opening bytes put back.
type session struct {
	net.Conn
	connection *connection
	route      policy.Route
	// ctx ends when the socket is closed.
	ctx    context.Context
	end    context.CancelFunc
	unread []byte
	secure bool
	// serverName is what the server's certificate must name.
	serverName string

	// resolving guards upstream, which the first granted request makes.
	resolving sync.Mutex
	upstream  *upstream

	// entering keeps a request from starting once finish waits for the others.
	entering sync.Mutex
	requests sync.WaitGroup
}

func newSession(c *connection, first opening) *session {
	s := &session{Conn: c.client, connection: c, route: c.route, unread: first.read, secure: first.tls, serverName: string(c.route.Host)}
	if c.route.Host == policy.Localhost && first.serverName == "" {
		s.serverName = c.to.String()
	}
	s.ctx, s.end = context.WithCancel(c.ctx)
	return s
}

func (s *session) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// CloseWrite lets the server deliver an early answer before it hangs up on a body.
func (s *session) CloseWrite() error { return s.connection.client.CloseWrite() }

func (s *session) Close() error {
	defer s.end()
	return s.Conn.Close()
}

// enter counts a request, unless the session has ended.
func (s *session) enter() bool {
	s.entering.Lock()
	defer s.entering.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.requests.Add(1)
	return true
}

func (s *session) finish() {
	s.entering.Lock()
	s.end()
	s.entering.Unlock()
	s.connection.closeAll()
	s.requests.Wait()
	if s.upstream != nil {
		s.upstream.close()
	}
}

// resolve looks the name up once for the whole session.
func (s *session) resolve(ctx context.Context, multiplexed bool) (*target, error) {
	s.resolving.Lock()
	defer s.resolving.Unlock()
	if s.upstream == nil {
		found, err := s.connection.resolve(ctx, s.scheme())
		if err != nil {
			return nil, err
		}
		s.upstream = newUpstream(s, found, multiplexed)
	}
	return s.upstream.target, nil
}

func (s *session) scheme() string {
	if s.secure {
		return "https"
	}
	return "http"
}
