package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const host = "api.example.com"

func TestEveryRequestIsJudged(t *testing.T) {
	eachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := serve(t, public, wire, hello)
		r := newRig(t, port, rule("read", host, `methods = ["GET"]`, `paths = ["/v1/**"]`)+
			rule("write", host, `methods = ["POST"]`, `paths = ["/v1/messages"]`)+rule("other", "other.example.com"))
		client := r.client(version)
		for _, c := range []struct {
			method, path, want string
			headers            []string
		}{
			{"GET", "/v1/a%20b?x=1;y=%zz", "200 hello GET /v1/a%20b?x=1;y=%zz", nil},
			{"DELETE", "/v1/a", "403 sbxc: denied: DELETE " + at(scheme, host, port, "/v1/a") + " (no egress rule for api.example.com grants DELETE)", nil},
			{"POST", "/v1/messages", "200 hello POST", nil},
			{"POST", "/v1/files", "grants POST on that path", nil},
			{"GET", "/admin?/v1/", "403", nil},
			{"GET", "/v1/../admin", "403", nil},
			{"GET", "/v1/%2e%2e/admin", "403", nil},
			{"GET", "/v1/..%2fadmin", "403", nil},
			{"GET", "/v1//x", "403", nil},
			{"get", "/v1/a", "403", nil},
			{"GET", "/v1/a", `names the host "other.example.com"`, []string{"Host", "other.example.com"}},
			{"GET", "/v1/a", "403", []string{"Host", host + ":1"}},
			{"GET", "/v1/a", "200", []string{"Host", "API.Example.com."}},
			{"GET", "/v1/a", `asks for the method "DELETE"`, []string{"X-HTTP-Method-Override", "delete"}},
			{"GET", "/v1/last", "200 hello GET /v1/last", nil},
		} {
			holds(t, fetch(client, c.method, at(scheme, host, port, c.path), nil, c.headers...), c.want)
		}
		if n := r.count("lookup"); n != 1 {
			t.Errorf("%d lookups; one connection carries all of these", n)
		}
	})
}

func TestRequestsCannotHideInOthers(t *testing.T) {
	var r *rig
	port := serve(t, public, netlab.Plain, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		r.note("served %s %s upgrade=%s", request.Method, request.RequestURI, request.Header.Get("Upgrade"))
	})
	r = newRig(t, port, rule("read", host, `methods = ["GET"]`)+rule("any", "any.example.com"))
	const head, hidden = "GET /a HTTP/1.1\r\nHost: api.example.com\r\n", "DELETE /b HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n\r\n"
	for _, text := range []string{
		head + "\r\n" + hidden,
		head + fmt.Sprintf("Content-Length: %d\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", len(hidden)+5) + hidden,
		head + "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n" + hidden,
		head + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + hidden,
		"GET http://other.example.com/b HTTP/1.1\r\nHost: api.example.com\r\nConnection: close\r\n\r\n",
	} {
		holds(t, r.exchange(host, port, text), "403 Forbidden")
	}
	holds(t, r.exchange("any.example.com", port, "CONNECT any.example.com HTTP/1.1\r\nHost: any.example.com\r\nConnection: close\r\n\r\n"), "CONNECT would lead")
	holds(t, r.exchange("any.example.com", port, "GET /a HTTP/1.1\r\nHost: any.example.com\r\n\r\n"+hidden), "200 OK", "names the host")
	if r.count("served GET /a") != 5 || r.count("served") != 5 || r.count("h2c") > 0 {
		t.Errorf("events:\n%s", strings.Join(r.events, "\n"))
	}
}

func TestStreamsFlowBothWays(t *testing.T) {
	eachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := serve(t, public, wire, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			_ = control.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				fmt.Fprintln(w, "data:", lines.Text())
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		r := newRig(t, port, rule("api", host, `methods = ["POST"]`))
		body, send := io.Pipe()
		response, err := r.client(version).Post(at(scheme, host, port, "/"), "text/plain", body)
		check(t, err)
		answers := bufio.NewReader(response.Body)
		for _, word := range []string{"one", "two"} {
			fmt.Fprintln(send, word)
			line, _ := answers.ReadString('\n')
			holds(t, line, "data: "+word)
		}
		send.Close()
		_, err = io.ReadAll(answers)
		check(t, err)
		holds(t, response.Trailer.Get("Grpc-Status"), "0")
	})
}

func TestManyStreamsShareAConnection(t *testing.T) {
	for _, wire := range []netlab.Wire{netlab.TLS, netlab.TLSWithoutHTTP2} {
		var arrived, all sync.WaitGroup
		arrived.Add(3)
		port := serve(t, public, wire, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/meet" {
				arrived.Done()
				arrived.Wait()
			}
			_, _ = io.Copy(w, r.Body)
		})
		r := newRig(t, port, rule("api", host, `methods = ["POST"]`))
		client := r.client(2)
		holds(t, fetch(client, "POST", at("https", host, port, "/"), nil), "200")
		for i := range 40 {
			path := map[bool]string{true: "/meet", false: "/"}[i < 3]
			all.Go(func() {
				holds(t, fetch(client, "POST", at("https", host, port, path), strings.NewReader(fmt.Sprint("n", i, "."))), fmt.Sprint("200 n", i, "."))
			})
		}
		all.Wait()
	}
}

func TestServerCertificateIsVerified(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	body := rule("api", "*", `methods = ["GET"]`)
	holds(t, fetch(newRig(t, port, body, func(c *Config) { c.Roots = nil }).client(2), "GET", at("https", host, port, "/"), nil),
		"502", "unknown authority", "--ca")
	client := newRig(t, port, body).client(1)
	holds(t, fetch(client, "GET", at("https", "api.example.net", port, "/"), nil), "502", "not api.example.net")
	holds(t, fetch(client, "GET", at("https", host, port, "/"), nil), "200")
}

func TestLocalhostIsInspectedUnderEitherName(t *testing.T) {
	port := serve(t, "127.0.0.1", netlab.TLS, hello)
	client := newRig(t, port, rule("dev", "localhost", `methods = ["GET"]`)).client(2)
	for _, name := range []string{"localhost", "127.0.0.1"} {
		holds(t, fetch(client, "GET", at("https", name, port, "/"), nil), "200")
	}
}

func TestServerMayCloseBetweenRequests(t *testing.T) {
	closed := make(chan bool, 3)
	port := serveRaw(t, func(conn *net.TCPConn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.Copy(io.Discard, request.Body)
			fmt.Fprint(conn, "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
			closed <- conn.Close() == nil
		}
	})
	client := newRig(t, port, rule("dev", "localhost")).client(1)
	for range 3 {
		holds(t, fetch(client, "POST", at("http", "localhost", port, "/"), strings.NewReader("body"), "Expect", "100-continue"), "200 ok")
		<-closed
	}
}

func TestEarlyAnswerToALongUpload(t *testing.T) {
	eachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := serve(t, public, wire, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		client := newRig(t, port, rule("api", host, `methods = ["PUT"]`)).client(version)
		for range 2 {
			holds(t, fetch(client, "PUT", at(scheme, host, port, "/"), io.LimitReader(zeros{}, 64<<20)), "413 too large")
		}
	})
}
