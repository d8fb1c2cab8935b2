package http_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestEveryRequestIsDecided(t *testing.T) {
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := proxylab.Serve(t, proxylab.Public, wire, proxylab.Hello)
		r := proxylab.Start(t, port, proxylab.Rule("read", proxylab.Host, `methods = ["GET"]`, `paths = ["/v1/**"]`)+
			proxylab.Rule("write", proxylab.Host, `methods = ["POST"]`, `paths = ["/v1/messages"]`)+proxylab.Rule("other", "other.example.com"))
		client := r.Client(version)
		for _, c := range []struct {
			method, path, want string
			headers            []string
		}{
			{"GET", "/v1/a%20b?x=1;y=%zz", "200 hello GET /v1/a%20b?x=1;y=%zz", nil},
			{"DELETE", "/v1/a", "403 sbxc: denied: DELETE " + proxylab.URL(scheme, proxylab.Host, port, "/v1/a") + " (no egress rule for api.example.com grants DELETE)", nil},
			{"POST", "/v1/messages", "200 hello POST", nil},
			{"POST", "/v1/files", "grants POST on that path", nil},
			{"GET", "/admin?/v1/", "403", nil},
			{"GET", "/v1/../admin", "403", nil},
			{"GET", "/v1/%2e%2e/admin", "403", nil},
			{"GET", "/v1/..%2fadmin", "403", nil},
			{"GET", "/v1//x", "403", nil},
			{"get", "/v1/a", "403", nil},
			{"GET", "/v1/a", `names the host "other.example.com"`, []string{"Host", "other.example.com"}},
			{"GET", "/v1/a", "403", []string{"Host", proxylab.Host + ":1"}},
			{"GET", "/v1/a", "200", []string{"Host", "API.Example.com."}},
			{"GET", "/v1/a", `asks for the method "DELETE"`, []string{"X-HTTP-Method-Override", "delete"}},
			{"GET", "/v1/last", "200 hello GET /v1/last", nil},
		} {
			proxylab.Contains(t, proxylab.Fetch(client, c.method, proxylab.URL(scheme, proxylab.Host, port, c.path), nil, c.headers...), c.want)
		}
		if n := r.Count("lookup"); n != 1 {
			t.Errorf("%d lookups; one connection carries all of these", n)
		}
	})
}

func TestRequestSmuggling(t *testing.T) {
	var r *proxylab.Fixture
	port := proxylab.Serve(t, proxylab.Public, netlab.Plain, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		r.Record("served %s %s upgrade=%s", request.Method, request.RequestURI, request.Header.Get("Upgrade"))
	})
	r = proxylab.Start(t, port, proxylab.Rule("read", proxylab.Host, `methods = ["GET"]`)+proxylab.Rule("any", "any.example.com"))
	const head, hidden = "GET /a HTTP/1.1\r\nHost: api.example.com\r\n", "DELETE /b HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n\r\n"
	for _, text := range []string{
		head + "\r\n" + hidden,
		head + fmt.Sprintf("Content-Length: %d\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", len(hidden)+5) + hidden,
		head + "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n" + hidden,
		head + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + hidden,
		"GET http://other.example.com/b HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n\r\n",
	} {
		proxylab.Contains(t, r.Exchange(proxylab.Host, port, text), "403 Forbidden")
	}
	proxylab.Contains(t, r.Exchange("any.example.com", port, "CONNECT any.example.com HTTP/1.1\r\nHost: any.example.com\r\nConnection: close\r\n\r\n"), "CONNECT would open a tunnel")
	proxylab.Contains(t, r.Exchange("any.example.com", port, "GET /a HTTP/1.1\r\nHost: any.example.com\r\n\r\n"+hidden), "200 OK", "names the host")
	if r.Count("served GET /a") != 5 || r.Count("served") != 5 || r.Count("h2c") > 0 {
		t.Errorf("events:\n%s", r.Events())
	}
}

func TestStreamsFlowBothWays(t *testing.T) {
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := proxylab.Serve(t, proxylab.Public, wire, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			_ = control.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				fmt.Fprintln(w, "data:", lines.Text())
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["POST"]`))
		body, send := io.Pipe()
		response, err := r.Client(version).Post(proxylab.URL(scheme, proxylab.Host, port, "/"), "text/plain", body)
		lab.Check(t, err)
		answers := bufio.NewReader(response.Body)
		for _, word := range []string{"one", "two"} {
			fmt.Fprintln(send, word)
			line, _ := answers.ReadString('\n')
			proxylab.Contains(t, line, "data: "+word)
		}
		send.Close()
		_, err = io.ReadAll(answers)
		lab.Check(t, err)
		proxylab.Contains(t, response.Trailer.Get("Grpc-Status"), "0")
	})
}

func TestManyStreamsShareAConnection(t *testing.T) {
	for _, wire := range []netlab.Wire{netlab.TLS, netlab.TLSWithoutHTTP2} {
		var arrived, all sync.WaitGroup
		arrived.Add(3)
		port := proxylab.Serve(t, proxylab.Public, wire, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/barrier" {
				arrived.Done()
				arrived.Wait()
			}
			_, _ = io.Copy(w, r.Body)
		})
		r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["POST"]`))
		client := r.Client(2)
		proxylab.Contains(t, proxylab.Fetch(client, "POST", proxylab.URL("https", proxylab.Host, port, "/"), nil), "200")
		for i := range 40 {
			path := "/"
			if i < 3 {
				path = "/barrier"
			}
			all.Go(func() {
				proxylab.Contains(t, proxylab.Fetch(client, "POST", proxylab.URL("https", proxylab.Host, port, path), strings.NewReader(fmt.Sprint("n", i, "."))), fmt.Sprint("200 n", i, "."))
			})
		}
		all.Wait()
	}
}

func TestServerCertificateIsVerified(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	body := proxylab.Rule("api", "*", `methods = ["GET"]`)
	proxylab.Contains(t, proxylab.Fetch(proxylab.Start(t, port, body, func(c *proxy.Config) { c.Roots = nil }).Client(2), "GET", proxylab.URL("https", proxylab.Host, port, "/"), nil),
		"502", "unknown authority", "give the run its root certificate")
	client := proxylab.Start(t, port, body).Client(1)
	proxylab.Contains(t, proxylab.Fetch(client, "GET", proxylab.URL("https", "api.example.net", port, "/"), nil), "502", "not api.example.net")
	proxylab.Contains(t, proxylab.Fetch(client, "GET", proxylab.URL("https", proxylab.Host, port, "/"), nil), "200")
}

func TestLocalhostIsInspectedUnderEitherName(t *testing.T) {
	port := proxylab.Serve(t, "127.0.0.1", netlab.TLS, proxylab.Hello)
	client := proxylab.Start(t, port, proxylab.Rule("dev", "localhost", `methods = ["GET"]`)).Client(2)
	for _, name := range []string{"localhost", "127.0.0.1"} {
		proxylab.Contains(t, proxylab.Fetch(client, "GET", proxylab.URL("https", name, port, "/"), nil), "200")
	}
}

func TestServerMayCloseBetweenRequests(t *testing.T) {
	closed := make(chan bool, 3)
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.Copy(io.Discard, request.Body)
			fmt.Fprint(conn, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
			closed <- conn.Close() == nil
		}
	})
	client := proxylab.Start(t, port, proxylab.Rule("dev", "localhost")).Client(1)
	for range 3 {
		proxylab.Contains(t, proxylab.Fetch(client, "POST", proxylab.URL("http", "localhost", port, "/"), strings.NewReader("body"), "Expect", "100-continue"), "200 ok")
		<-closed
	}
}

func TestEarlyResponseToALongUpload(t *testing.T) {
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := proxylab.Serve(t, proxylab.Public, wire, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		client := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["PUT"]`)).Client(version)
		for range 2 {
			proxylab.Contains(t, proxylab.Fetch(client, "PUT", proxylab.URL(scheme, proxylab.Host, port, "/"), io.LimitReader(proxylab.Zeros{}, 64<<20)), "413 too large")
		}
	})
}
