package http

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
)

// These limits bound the memory that one connection can make the supervisor use.
const (
	maxHeaderBytes   = 128 << 10
	maxStreams       = 100
	streamWindow     = 1 << 20
	connectionWindow = 3 << 20
)

// server is the single HTTP server behind all inspected connections of a sandbox. It acts as
// its own listener.
type server struct {
	http     *http.Server
	tls      *tls.Config
	accepted chan net.Conn
	closed   chan struct{}
	serving  sync.WaitGroup
}

type sessionKey struct{}

// sessionOf finds the session beneath a connection that the server was given.
func sessionOf(conn net.Conn) *session {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return conn.(*session)
}

func startServer(shared *handler.Shared) *server {
	srv := &server{accepted: make(chan net.Conn), closed: make(chan struct{})}
	srv.tls = &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		// A TLS 1.3 ticket follows the handshake, so a client that only sends leaves it unread. Its
		// kernel then resets the connection on close, and drops the rest of the upload.
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return shared.Authority.Certificate(sessionOf(hello.Conn).conn.Route.Host)
		},
	}
	srv.http = &http.Server{
		Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			r.Context().Value(sessionKey{}).(*session).serveHTTP(out, r)
		}),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			s := sessionOf(conn)
			return context.WithValue(s.ctx, sessionKey{}, s)
		},
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxHeaderBytes,
		ErrorLog:                     log.New(io.Discard, "", 0),
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
	}
	srv.http.Protocols.SetHTTP1(true)
	srv.http.Protocols.SetHTTP2(true)
	srv.http.Protocols.SetUnencryptedHTTP2(true)
	if limit := shared.Policy.Quota(policy.QuotaConnectTimeout); !limit.Unlimited {
		srv.http.ReadHeaderTimeout = time.Duration(limit.Value)
	}
	// Serve ends only when the listener is closed.
	srv.serving.Go(func() { _ = srv.http.Serve(srv) })
	return srv
}

// serve returns when the session's connection has been closed.
func (srv *server) serve(s *session, conn net.Conn) {
	srv.accepted <- conn
	<-s.ctx.Done()
}

// stop must be called only when no session is left.
func (srv *server) stop() {
	close(srv.closed)
	srv.serving.Wait()
}

// Accept implements [net.Listener].
func (srv *server) Accept() (net.Conn, error) {
	select {
	case conn := <-srv.accepted:
		return conn, nil
	case <-srv.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener]. [http.Server.Serve] calls it when it returns.
func (srv *server) Close() error { return nil }

// Addr implements [net.Listener].
func (srv *server) Addr() net.Addr { return &net.TCPAddr{} }
