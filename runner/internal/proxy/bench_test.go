package proxy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// directAndProxied measures a job straight to the server, and through the proxy.
func directAndProxied(b *testing.B, port uint16, body string, job func(b *testing.B, r *proxylab.Fixture, dial func(context.Context, string, string) (net.Conn, error))) {
	r := proxylab.Start(b, port, body, func(c *proxy.Config) { c.Decided, c.SecretUsed = nil, nil })
	b.Run("direct", func(b *testing.B) { job(b, r, new(net.Dialer).DialContext) })
	b.Run("proxy", func(b *testing.B) { job(b, r, r.Dial) })
}

func BenchmarkPassedThroughTLS(b *testing.B) {
	port := proxylab.ServeTCP(b, func(conn *net.TCPConn) {
		_, _ = io.Copy(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}}), proxylab.Zeros{})
	})
	directAndProxied(b, port, proxylab.Rule("bulk", "localhost"), func(b *testing.B, r *proxylab.Fixture, dial func(context.Context, string, string) (net.Conn, error)) {
		raw, err := dial(b.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		lab.Check(b, err)
		defer raw.Close()
		conn, piece := tls.Client(raw, r.TLSConfig("localhost")), make([]byte, 1<<20)
		b.SetBytes(int64(len(piece)))
		for b.Loop() {
			_, err := io.ReadFull(conn, piece)
			lab.Check(b, err)
		}
	})
}

func BenchmarkNewConnection(b *testing.B) {
	greeting := proxylab.ClientHello(b, "localhost")
	port := proxylab.ServeTCP(b, func(conn *net.TCPConn) {
		if _, err := io.ReadFull(conn, make([]byte, len(greeting))); err == nil {
			fmt.Fprint(conn, "x")
		}
	})
	directAndProxied(b, port, proxylab.Rule("short", "localhost"), func(b *testing.B, _ *proxylab.Fixture, dial func(context.Context, string, string) (net.Conn, error)) {
		for b.Loop() {
			conn, err := dial(b.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
			lab.Check(b, err)
			_, _ = conn.Write(greeting)
			_, err = conn.Read(make([]byte, 1))
			lab.Check(b, err)
			conn.Close()
		}
	})
}

func BenchmarkInspectedRequest(b *testing.B) {
	port := proxylab.Serve(b, "127.0.0.1", netlab.TLS, proxylab.Hello)
	body := proxylab.Rule("api", "localhost", `methods = ["GET"]`, `paths = ["/v1/**"]`) + proxylab.SecretBlock
	for version := 1; version <= 2; version++ {
		b.Run(fmt.Sprint("HTTP", version), func(b *testing.B) {
			directAndProxied(b, port, body, func(b *testing.B, r *proxylab.Fixture, dial func(context.Context, string, string) (net.Conn, error)) {
				client := r.Client(version)
				client.Transport.(*http.Transport).DialContext = dial
				for b.Loop() {
					proxylab.Contains(b, proxylab.Fetch(client, "GET", proxylab.URL("https", "127.0.0.1", port, "/v1/models"), nil, "X-Key", r.Env["KEY"]), "200")
				}
			})
		})
	}
}
