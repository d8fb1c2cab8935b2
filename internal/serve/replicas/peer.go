package replicas

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"
)

// ForwardedHeader marks a request that a replica has sent, which no replica sends on. It grants nothing, so a client
// gains nothing by forging it.
const ForwardedHeader = "Sbxc-Forwarded"

// connectTimeout is shorter than the five seconds that E2B's client waits when it asks whether a sandbox is alive.
const connectTimeout = 3 * time.Second

// newTransport speaks HTTP/1.1, which can carry a WebSocket, and gives each stream a connection of its own.
func newTransport() *http.Transport {
	// The probes notice a machine that has vanished without closing its connections.
	dialer := &net.Dialer{
		Timeout:         connectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
	return &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: connectTimeout, DisableCompression: true,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second,
	}
}

// Peer is another replica. It is an [http.RoundTripper] that sends every request there, whatever its URL names.
type Peer struct {
	Ordinal   int
	address   *url.URL
	transport *http.Transport
	log       *slog.Logger
	failing   atomic.Bool
}

// RoundTrip keeps the request's Host, which may name a sandbox and its port.
func (p *Peer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL = &url.URL{Scheme: p.address.Scheme, Host: p.address.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	r.Header.Set(ForwardedHeader, "1")
	return p.transport.RoundTrip(r)
}

// Record notes how a request to the replica went, and logs the first failure of each outage.
func (p *Peer) Record(err error) {
	if err == nil {
		p.failing.Store(false)
	} else if !errors.Is(err, context.Canceled) && !p.failing.Swap(true) {
		p.log.Warn("a replica does not answer", "replica", p.Ordinal, "error", err)
	}
}

// IsAbsent reports whether an error of [Peer.RoundTrip] shows that no server runs at the replica's address.
func IsAbsent(err error) bool {
	lookup, ok := errors.AsType[*net.DNSError](err)
	return ok && lookup.IsNotFound || errors.Is(err, syscall.ECONNREFUSED)
}
