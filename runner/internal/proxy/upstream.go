package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// laneLimit bounds the HTTP/1.1 connections that serve one HTTP/2 client.
const laneLimit = 6

// upstream holds a session's connections to its server. It speaks HTTP/2 if both
// the client and the server do.
type upstream struct {
	session *session
	target  *target
	// lanes holds the HTTP/1.1 connections that are not in use; nil stands for one
	// that has yet to be dialled. Each but the first has a slot of quota.connections.
	lanes chan *lane

	mu sync.Mutex
	// undecided says that the server has yet to be offered HTTP/2.
	undecided  bool
	http2      *http.Transport
	extraLanes int
}

func newUpstream(s *session, found *target, multiplexed bool) *upstream {
	u := &upstream{session: s, target: found, lanes: make(chan *lane, laneLimit), undecided: multiplexed}
	if !multiplexed {
		u.lanes <- nil
	}
	return u
}

// dial opens a connection, with TLS if the client's has it.
func (u *upstream) dial(ctx context.Context, protocols ...string) (*lane, error) {
	c := u.session.connection
	server, err := c.dial(ctx, u.target)
	if err != nil {
		return nil, err
	}
	if !u.session.secure {
		return newLane(server, server), nil
	}
	secured, err := c.secure(ctx, server, u.session.serverName, protocols...)
	if err != nil {
		return nil, err
	}
	return newLane(secured, server), nil
}

// negotiate returns the HTTP/2 transport, or nil if the server is to get HTTP/1.1.
func (u *upstream) negotiate(ctx context.Context) (*http.Transport, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.undecided {
		return u.http2, nil
	}
	first, err := u.dial(ctx, "h2", "http/1.1")
	if err != nil {
		return nil, err
	}
	u.undecided = false
	if secured, ok := first.conn.(*tls.Conn); ok && secured.ConnectionState().NegotiatedProtocol != "h2" || !ok && u.target.proxy != nil {
		u.lanes <- first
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
		DisableCompression: true, MaxConnsPerHost: 1, MaxResponseHeaderBytes: largestHeader,
		HTTP2: &http.HTTP2Config{StrictMaxConcurrentRequests: true, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow},
	}
	u.http2.Protocols.SetHTTP2(true)
	u.http2.Protocols.SetUnencryptedHTTP2(true)
	return u.http2, nil
}

func (u *upstream) roundTrip(request *http.Request) (*http.Response, error) {
	transport, err := u.negotiate(request.Context())
	if err != nil {
		return nil, err
	}
	if transport != nil {
		response, err := transport.RoundTrip(request)
		return response, serverFault(err)
	}
	l, err := u.takeLane(request.Context())
	if err != nil {
		return nil, err
	}
	if login := proxyLogin(u.target.proxy); login != "" && !u.target.tunnel {
		request.Header.Set("Proxy-Authorization", login)
	}
	for {
		kept := l != nil && l.alive()
		if !kept {
			if l, err = u.dial(request.Context(), "http/1.1"); err != nil {
				break
			}
		}
		response, err := l.roundTrip(request, u.target.proxy != nil && !u.target.tunnel, func(l *lane) { u.lanes <- l })
		if err == nil {
			return response, nil
		}
		// A server may close a kept connection just as a request sets out.
		if l = nil; !kept || request.Body != nil || request.Method != http.MethodGet && request.Method != http.MethodHead {
			u.lanes <- nil
			return nil, serverFault(err)
		}
	}
	u.lanes <- nil
	return nil, err
}

func (u *upstream) takeLane(ctx context.Context) (*lane, error) {
	select {
	case l := <-u.lanes:
		return l, nil
	default:
	}
	u.mu.Lock()
	widened := u.extraLanes+1 < laneLimit && u.session.connection.gate.slots.takeNow()
	if widened {
		u.extraLanes++
	}
	u.mu.Unlock()
	if widened {
		return nil, nil
	}
	select {
	case l := <-u.lanes:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// close is for when no request is left. The session closes the sockets.
func (u *upstream) close() {
	for range u.extraLanes {
		u.session.connection.gate.slots.free()
	}
}

// serverFault words a failed exchange without quoting the server, whose bytes may
// echo a secret.
func serverFault(err error) error {
	var spent spentError
	var late timeoutError
	var errno syscall.Errno
	switch {
	case err == nil:
		return nil
	case errors.As(err, &spent):
		return spent
	case errors.As(err, &late):
		return late
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server's answer ended early")
	}
	return errors.New("the server's answer is not valid HTTP")
}
