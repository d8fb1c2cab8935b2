package http

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"syscall"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// maxHTTP1Conns bounds the HTTP/1.1 connections that serve one HTTP/2 client.
const maxHTTP1Conns = 6

// upstream holds a session's connections to its server. It uses HTTP/2 if both the client and
// the server support it.
type upstream struct {
	session *session
	target  *handler.Target
	// loginMask covers the upstream proxy's login. errorMask adds to it in error responses.
	loginMask, errorMask secrets.Mask
	// idle holds the HTTP/1.1 connections that are not in use. A nil entry is a connection
	// that may still be dialed. Each one after the first takes a slot of quota.connections.
	idle chan *http1Conn

	mu sync.Mutex
	// offerHTTP2 is set until the first connection has offered the server HTTP/2.
	offerHTTP2 bool
	http2      *http.Transport
	extraConns int
}

func newUpstream(s *session, target *handler.Target, multiplexed bool) *upstream {
	u := &upstream{session: s, target: target, idle: make(chan *http1Conn, maxHTTP1Conns), offerHTTP2: multiplexed}
	u.loginMask, u.errorMask = proxyLoginMasks(target)
	if !multiplexed {
		u.idle <- nil
	}
	return u
}

// proxyLoginMasks returns the masks for an upstream proxy's login, if the proxy gets it with each
// request and so can echo it. The password alone may be a word that any download contains, so it
// is masked only in error responses, which are the ones that a proxy writes itself.
func proxyLoginMasks(t *handler.Target) (always, inErrors secrets.Mask) {
	token, hasLogin := strings.CutPrefix(t.ProxyAuthorization(), "Basic ")
	if !hasLogin || !t.RequestsGoToProxy() {
		return nil, nil
	}
	always = secrets.NewMask(strings.TrimRight(token, "="))
	user := t.UpstreamProxy.User.Username()
	if password, _ := t.UpstreamProxy.User.Password(); password != "" {
		return always.With(secrets.NewMask(user + ":" + password)), secrets.NewMask(password)
	}
	// The user name is then the credential.
	return always, secrets.NewMask(user)
}

// dial opens a connection, with TLS if the client uses TLS.
func (u *upstream) dial(ctx context.Context, protocols ...string) (*http1Conn, error) {
	c := u.session.conn
	server, err := c.Dial(ctx, u.target)
	if err != nil {
		return nil, err
	}
	if !u.session.secure {
		return newHTTP1Conn(server, server, c.UploadErr), nil
	}
	secured, err := c.TLS.Handshake(ctx, server, u.session.serverName, protocols...)
	if err != nil {
		return nil, err
	}
	return newHTTP1Conn(secured, server, c.UploadErr), nil
}

// negotiate returns the HTTP/2 transport, or nil if the server must get HTTP/1.1.
func (u *upstream) negotiate(ctx context.Context) (*http.Transport, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.offerHTTP2 {
		return u.http2, nil
	}
	first, err := u.dial(ctx, "h2", "http/1.1")
	if err != nil {
		return nil, err
	}
	u.offerHTTP2 = false
	if secured, ok := first.conn.(*tls.Conn); ok && secured.ConnectionState().NegotiatedProtocol != "h2" || !ok && u.target.UpstreamProxy != nil {
		u.idle <- first
		return nil, nil
	}
	spare := make(chan net.Conn, 1)
	spare <- first.conn
	dial := func(context.Context, string, string) (net.Conn, error) {
		select {
		case conn := <-spare:
			return conn, nil
		default:
		}
		next, err := u.dial(u.session.ctx, "h2")
		if err != nil {
			return nil, err
		}
		return next.conn, nil
	}
	u.http2 = &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: new(http.Protocols),
		DisableCompression: true, MaxConnsPerHost: 1, MaxResponseHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{StrictMaxConcurrentRequests: true, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow},
	}
	u.http2.Protocols.SetHTTP2(true)
	u.http2.Protocols.SetUnencryptedHTTP2(true)
	return u.http2, nil
}

// roundTrip calls sent once it has written the whole request.
func (u *upstream) roundTrip(request *http.Request, sent func()) (*http.Response, error) {
	transport, err := u.negotiate(request.Context())
	if err != nil {
		return nil, err
	}
	if transport != nil {
		trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				sent()
			}
		}}
		response, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
		return response, sanitizeError(err)
	}
	conn, err := u.takeConn(request.Context())
	if err != nil {
		return nil, err
	}
	if login := u.target.ProxyAuthorization(); login != "" && u.target.RequestsGoToProxy() {
		request.Header.Set("Proxy-Authorization", login)
	}
	for {
		reused := conn != nil && conn.reusable()
		if !reused {
			if conn, err = u.dial(request.Context(), "http/1.1"); err != nil {
				break
			}
		}
		response, err := conn.roundTrip(request, u.target.RequestsGoToProxy(), sent, func(conn *http1Conn) { u.idle <- conn })
		if err == nil {
			return response, nil
		}
		// A server may close an idle connection just as a request is sent. Only a GET or HEAD
		// without a body is safe to send again.
		if conn = nil; !reused || request.Body != nil || request.Method != http.MethodGet && request.Method != http.MethodHead {
			u.idle <- nil
			return nil, sanitizeError(err)
		}
	}
	u.idle <- nil
	return nil, err
}

func (u *upstream) takeConn(ctx context.Context) (*http1Conn, error) {
	select {
	case conn := <-u.idle:
		return conn, nil
	default:
	}
	u.mu.Lock()
	added := u.extraConns+1 < maxHTTP1Conns && u.session.conn.TryTakeSlot()
	if added {
		u.extraConns++
	}
	u.mu.Unlock()
	if added {
		return nil, nil
	}
	select {
	case conn := <-u.idle:
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// close frees the extra slots, once no request is left. The session closes the sockets.
func (u *upstream) close() {
	for range u.extraConns {
		u.session.conn.FreeSlot()
	}
}

// sanitizeError replaces the error of a failed exchange with one that does not quote the
// server, whose bytes may contain a secret.
func sanitizeError(err error) error {
	var quota netio.QuotaError
	var timeout netio.TimeoutError
	var errno syscall.Errno
	var hidden unsearchable
	switch {
	case err == nil:
		return nil
	case errors.As(err, &quota):
		return quota
	case errors.As(err, &timeout):
		return timeout
	case errors.As(err, &hidden):
		return hidden
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server's response ended early")
	}
	return errors.New("the server's response is not valid HTTP")
}
