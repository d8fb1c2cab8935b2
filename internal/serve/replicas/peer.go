package replicas

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// ForwardedHeader marks a request that a replica has sent, which no replica sends on. It grants nothing, so a client
// gains nothing by forging it.
const ForwardedHeader = "Sbxc-Forwarded"

// connectTimeout is shorter than the five seconds that E2B's client waits when it asks whether a sandbox is alive.
const connectTimeout = 3 * time.Second

const probeInterval, probeTimeout = 2 * time.Second, 8 * time.Second

var errSilent = errors.New("it answers neither the request nor a probe")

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

	// mu is held during a probe, whose result then serves every request that waits.
	mu     sync.Mutex
	probed time.Time
	silent bool
}

// RoundTrip keeps the request's Host, which may name a sandbox and its port.
func (p *Peer) RoundTrip(r *http.Request) (*http.Response, error) {
	// An answer may take long, so only a replica that also fails a probe is given up.
	waiting, answered := context.WithCancel(r.Context())
	defer answered()
	ctx, giveUp := context.WithCancelCause(r.Context())
	go func() {
		for {
			select {
			case <-waiting.Done():
				return
			case <-time.After(probeInterval):
				if p.isSilent() && waiting.Err() == nil {
					giveUp(errSilent)
				}
			}
		}
	}()
	r = r.Clone(ctx)
	r.URL = &url.URL{Scheme: p.address.Scheme, Host: p.address.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	r.Header.Set(ForwardedHeader, "1")
	return p.transport.RoundTrip(r)
}

// isSilent reports whether the replica is frozen, or has vanished from the connections that were open.
func (p *Peer) isSilent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.probed) > probeInterval {
		response, err := (&http.Client{Transport: p.transport, Timeout: probeTimeout}).Get(p.address.JoinPath("healthz").String())
		if err == nil {
			response.Body.Close()
		}
		// A replica that drains refuses new connections, and still answers on the old ones.
		if p.silent, p.probed = os.IsTimeout(err) || errors.Is(err, syscall.EHOSTUNREACH), time.Now(); p.silent {
			p.transport.CloseIdleConnections()
		}
	}
	return p.silent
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
