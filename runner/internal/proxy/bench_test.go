package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// eachWay measures a job straight to the server, and through the proxy.
func eachWay(b *testing.B, port uint16, body string, job func(b *testing.B, r *rig, dial func(context.Context, string, string) (net.Conn, error))) {
	r := newRig(b, port, body, func(c *Config) { c.Decided, c.SecretUsed = nil, nil })
	b.Run("direct", func(b *testing.B) { job(b, r, new(net.Dialer).DialContext) })
	b.Run("gate", func(b *testing.B) { job(b, r, r.dial) })
}

func BenchmarkPassedThroughTLS(b *testing.B) {
	port := serveRaw(b, func(conn *net.TCPConn) {
		_, _ = io.Copy(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}}), zeros{})
	})
	eachWay(b, port, rule("bulk", "localhost"), func(b *testing.B, r *rig, dial func(context.Context, string, string) (net.Conn, error)) {
		raw, err := dial(b.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		check(b, err)
		defer raw.Close()
		conn, piece := tls.Client(raw, r.tls("localhost")), make([]byte, 1<<20)
		b.SetBytes(int64(len(piece)))
		for b.Loop() {
			_, err := io.ReadFull(conn, piece)
			check(b, err)
		}
	})
}

func BenchmarkNewConnection(b *testing.B) {
	greeting := clientHello(b, "localhost")
	port := serveRaw(b, func(conn *net.TCPConn) {
		if _, err := io.ReadFull(conn, make([]byte, len(greeting))); err == nil {
			fmt.Fprint(conn, "x")
		}
	})
	eachWay(b, port, rule("short", "localhost"), func(b *testing.B, _ *rig, dial func(context.Context, string, string) (net.Conn, error)) {
		for b.Loop() {
			conn, err := dial(b.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
			check(b, err)
			_, _ = conn.Write(greeting)
			_, err = conn.Read(make([]byte, 1))
			check(b, err)
			conn.Close()
		}
	})
}

func BenchmarkInspectedRequest(b *testing.B) {
	port := serve(b, "127.0.0.1", netlab.TLS, hello)
	body := rule("api", "localhost", `methods = ["GET"]`, `paths = ["/v1/**"]`) + secret
	for version := 1; version <= 2; version++ {
		b.Run(fmt.Sprint("HTTP", version), func(b *testing.B) {
			eachWay(b, port, body, func(b *testing.B, r *rig, dial func(context.Context, string, string) (net.Conn, error)) {
				client := r.client(version)
				client.Transport.(*http.Transport).DialContext = dial
				for b.Loop() {
					holds(b, fetch(client, "GET", at("https", "127.0.0.1", port, "/v1/models"), nil, "X-Key", r.Env["KEY"]), "200")
				}
			})
		})
	}
}
