package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestEveryRequestOfAConnectionIsDecided(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, version := range []string{"1.1", "2"} {
			site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
			var requests []string
			for _, request := range []string{"%s/v1/a?q=/admin", "%s/admin", "-X DELETE %s/v1/a", "%s/v1/b"} {
				requests = append(requests, "-s --http"+version+` -w '%{http_code} %{http_version} %{num_connects}\n' `+fmt.Sprintf(request, site.URL))
			}
			online(b, anyNetwork+site.Egress("api", "methods = [\"GET\"]\npaths = [\"/v1/**\"]"), site.Flags, "curl %s", strings.Join(requests, " --next ")).
				Shows("200 " + version + " 1\nsbxc: denied: GET " + site.URL + "/admin (").Shows("403 " + version + " 0\nsbxc: denied: DELETE").
				Shows("GET /v1/b\n200 " + version + " 0\n").Says("sbxc: denied: DELETE")
			if seen := site.Seen(); !slices.Equal(seen, []string{"GET /v1/a?q=/admin", "GET /v1/b"}) {
				t.Errorf("the server got %q", seen)
			}
		}
	})
}

func TestPathsAreMatchedAsTheServerWouldSeeThem(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		online(b, anyNetwork+site.Egress("api", `paths = ["/v1/**"]`), site.Flags,
			"for path in %s; do for version in 1.1 2; do curl -s --path-as-is --http$version %s$path; done; done",
			`/v1/../admin /v1/%2e%2e/admin /v1/%2E./admin /v1//x /v1/..%2fadmin '/v1/..;/admin' '/v1/..\admin' /v1/x`, site.URL).Exits(0)
		if seen := site.Seen(); !slices.Equal(seen, []string{"GET /v1/x", "GET /v1/x"}) {
			t.Errorf("the server got %q", seen)
		}
	})
}

func TestResponsesStream(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		read := make(chan struct{}, 1)
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/read" {
				read <- struct{}{}
				return
			}
			fmt.Fprintln(w, "first")
			_ = http.NewResponseController(w).Flush()
			<-read
			fmt.Fprintln(w, "second")
		})
		online(b, readNetwork+site.Egress("api", ""), site.Flags,
			`for version in 1.1 2; do curl -sN --http$version %s/events | { read line; echo $line; curl -s %[1]s/read; cat; }; done`, site.URL).
			Prints("first\nsecond\nfirst\nsecond\n")
	})
}

func TestWebSocketNeedsNetworkWrite(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }}.ServeHTTP)
		client := []string{"node", "--experimental-websocket", "--no-warnings", "-e", `
			const socket = new WebSocket(process.argv[1]);
			socket.onopen = () => socket.send("there and back");
			socket.onmessage = e => { console.log(e.data); process.exit(0) };
			socket.onerror = () => process.exit(1);`, "wss" + strings.TrimPrefix(site.URL, "https")}
		b.Finish(b.Sandboxed(anyNetwork+site.Egress("api", `methods = ["GET"]`), site.Flags, client...)).Prints("there and back\n")
		b.Finish(b.Sandboxed(readNetwork+site.Egress("api", ""), site.Flags, client...)).Fails().Says("a WebSocket needs the capability network_write")
	})
}

func TestUpstreamCertificateIsVerified(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		online(b, readNetwork+site.Egress("api", ""), site.Flags[:2], "curl -skw '%%{http_code}' %s", site.URL).Shows("502").Says("give the run its root certificate")
		// The body is still on its way when the proxy gives up.
		online(b, anyNetwork+site.Egress("api", `methods = ["POST"]`), site.Flags[:2],
			"head -c 30000000 /dev/zero | curl -s --http2 --data-binary @- %s", site.URL).Shows("give the run its root certificate")
		if seen := site.Seen(); len(seen) > 0 {
			t.Errorf("the server got %q", seen)
		}
	})
}

func TestFaultsCostOneConnection(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		good := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		faulty := func(fault func(*net.TCPConn)) uint16 {
			return netlab.ServeTCP(t, func(conn *net.TCPConn) {
				_, _ = conn.Read(make([]byte, 4096))
				fault(conn)
			})
		}
		hangs := faulty(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
		resets := faulty(func(conn *net.TCPConn) { _ = conn.SetLinger(0) })
		garbage := faulty(func(conn *net.TCPConn) { fmt.Fprint(conn, "\x00\xffgarbage\r\n\r\n") })
		body := readNetwork + good.Egress("api", "") + fmt.Sprintf("egress \"faulty\" {\nhosts = [\"localhost\"]\nports = [%d, %d, %d]\n}\n", hangs, resets, garbage)
		online(b, body+`quota { connect_timeout = "2s" }`, good.Flags, `
			status() { curl -so /dev/null -w '%%{http_code} ' "$@" || true; }
			status https://localhost:%d
			status -m 0.2 http://localhost:%[1]d
			status http://localhost:%d https://localhost:%[2]d -o /dev/null
			status http://localhost:%d https://localhost:%[3]d -o /dev/null
			bash -c 'exec 3<>/dev/tcp/localhost/%[3]d; printf "GET / HTTP/1.1\r\nHo" >&3; curl -s %s/alive'`, hangs, resets, garbage, good.URL).
			Prints("504 000 502 502 502 502 GET /alive\n").Says(`no answer within quota.connect_timeout = "2s"`).Says("not valid HTTP")
	})
}
