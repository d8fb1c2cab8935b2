package proxy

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
)

// These bound what one connection can make the supervisor hold.
const (
	largestHeader    = 128 << 10
	streamLimit      = 100
	streamWindow     = 1 << 20
	connectionWindow = 3 << 20
)

// webServer is the one HTTP server behind all of a proxy's inspected connections. It
// starts with the first, and is its own listener.
type webServer struct {
	started  sync.Once
	server   *http.Server
	tls      *tls.Config
	arrivals chan net.Conn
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

func (w *webServer) start(g *Proxy) {
	w.arrivals, w.closed = make(chan net.Conn), make(chan struct{})
	w.tls = &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.authority.Certificate(sessionOf(hello.Conn).route.Host)
		},
	}
	w.server = &http.Server{
		Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			r.Context().Value(sessionKey{}).(*session).serveHTTP(out, r)
		}),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			s := sessionOf(conn)
			return context.WithValue(s.ctx, sessionKey{}, s)
		},
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               largestHeader,
		ErrorLog:                     log.New(io.Discard, "", 0),
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: streamLimit},
	}
	w.server.Protocols.SetHTTP1(true)
	w.server.Protocols.SetHTTP2(true)
	w.server.Protocols.SetUnencryptedHTTP2(true)
	if limit := g.policy.Quota(policy.QuotaConnectTimeout); !limit.Unlimited {
		w.server.ReadHeaderTimeout = time.Duration(limit.Value)
	}
	// Serve ends only when the listener is closed.
	w.serving.Go(func() { _ = w.server.Serve(w) })
}

func (w *webServer) tlsConfig(g *Proxy) *tls.Config {
	w.started.Do(func() { w.start(g) })
	return w.tls
}

// serve returns when the session's connection has been closed.
func (w *webServer) serve(g *Proxy, s *session, conn net.Conn) {
	w.started.Do(func() { w.start(g) })
	w.arrivals <- conn
	<-s.ctx.Done()
}

// close is for when no session is left.
func (w *webServer) close() {
	if w.server != nil {
		close(w.closed)
		w.serving.Wait()
	}
}

// Accept implements [net.Listener].
func (w *webServer) Accept() (net.Conn, error) {
	select {
	case conn := <-w.arrivals:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener]. Serve calls it on its way out.
func (w *webServer) Close() error { return nil }

// Addr implements [net.Listener].
func (w *webServer) Addr() net.Addr { return &net.TCPAddr{} }
