package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	proxyhttp "github.com/sbxc/sbxc/runner/internal/proxy/http"
)

// upstreamProxyFunc returns a function that selects the upstream proxy for a URL, from the
// host's HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
func upstreamProxyFunc(getenv func(string) string) func(*url.URL) (*url.URL, error) {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	config := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	choose := config.ProxyFunc()
	return func(to *url.URL) (*url.URL, error) {
		proxy, err := choose(to)
		if proxy != nil && proxy.Scheme != "http" && proxy.Scheme != "https" {
			return nil, fmt.Errorf("the upstream proxy is %s://, and only http:// and https:// proxies work; add the server to NO_PROXY", proxy.Scheme)
		}
		return proxy, err
	}
}

// dialUpstreamProxy connects to the upstream proxy, and opens a tunnel if the target needs
// one.
func (p *Proxy) dialUpstreamProxy(ctx context.Context, t *handler.Target) (conn net.Conn, err error) {
	address := net.JoinHostPort(t.UpstreamProxy.Hostname(), cmp.Or(t.UpstreamProxy.Port(), t.UpstreamProxy.Scheme))
	if t.UpstreamProxy.Scheme == "https" {
		conn, err = (&tls.Dialer{Config: p.shared.TLS.Config()}).DialContext(ctx, "tcp", address)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if err == nil && t.Tunnel {
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		if err = proxyhttp.OpenTunnel(conn, t); !stop() {
			err = ctx.Err()
		}
		if err != nil {
			conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("upstream proxy: %w", err)
	}
	return conn, nil
}
