package http

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// session is a connection whose HTTP requests the proxy inspects. The HTTP server sees it as
// the client's socket, which replays the opening bytes.
type session struct {
	netio.ReplayConn
	conn     *handler.Conn
	holdTime time.Duration
	// ctx ends when the socket is closed.
	ctx    context.Context
	cancel context.CancelFunc
	secure bool
	// serverName is what the server's certificate must name.
	serverName string

	// reportWriteErrors is set under HTTP/1, except while a request's body is being forwarded.
	reportWriteErrors atomic.Bool

	// resolving guards upstream, which the first granted request creates.
	resolving sync.Mutex
	upstream  *upstream

	// entering keeps a request from starting once finish waits for the others.
	entering sync.Mutex
	requests sync.WaitGroup
}

func newSession(c *handler.Conn, first opening, holdTime time.Duration) *session {
	s := &session{
		ReplayConn: netio.ReplayConn{Conn: netio.QuickAckConn{Conn: c.Client}, Unread: first.Read},
		conn:       c, holdTime: holdTime, secure: first.TLS, serverName: string(c.Route.Host),
	}
	if c.Route.Host == policy.Localhost && first.ServerName == "" {
		s.serverName = c.To.String()
	}
	s.ctx, s.cancel = context.WithCancel(c.Ctx)
	return s
}

// CloseWrite lets the HTTP server deliver an early response before it closes a connection on
// which a request body is still arriving.
func (s *session) CloseWrite() error { return s.conn.Client.CloseWrite() }

// Write hides a failure while the HTTP server is reading, because it would drop what the client
// has sent and it has not read yet. It finds the end of the connection after that.
func (s *session) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err != nil && !s.reportWriteErrors.Load() {
		return len(p), nil
	}
	return n, err
}

func (s *session) Close() error {
	defer s.cancel()
	return s.Conn.Close()
}

// enter registers a request, and reports false if the session has ended.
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
	s.cancel()
	s.entering.Unlock()
	s.Conn.Close()
	s.requests.Wait()
	end := s.conn.BeginUpload()
	end(s.conn.AwaitSent())
	s.conn.CloseAll()
	if s.upstream != nil {
		s.upstream.close()
	}
}

// resolve looks the name up once for the whole session.
func (s *session) resolve(ctx context.Context, multiplexed bool) (*handler.Target, error) {
	s.resolving.Lock()
	defer s.resolving.Unlock()
	if s.upstream == nil {
		target, err := s.conn.Resolve(ctx, s.scheme())
		if err != nil {
			return nil, err
		}
		s.upstream = newUpstream(s, target, multiplexed)
	}
	return s.upstream.target, nil
}

func (s *session) scheme() string {
	if s.secure {
		return "https"
	}
	return "http"
}
