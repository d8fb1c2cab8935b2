package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// The server echoes the workload's own text, and then waits.
func TestEchoConfirmsNoGuessAtASecret(t *testing.T) {
	port := serve(t, public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, " "+r.Header.Get("X-Text"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	body := rule("api", host) + secret + rule("other", "vault.example.org") + "secret \"OTHER\" {\nenv = \"OTHER\"\negress = [\"other\"]\n}\n"
	r := newRig(t, port, body, func(c *Config) {
		c.Getenv = func(name string) string { return map[string]string{"TOKEN": token, "OTHER": "weak-password"}[name] }
	})
	for version := 1; version <= 2; version++ {
		for _, guess := range []string{token[:8], token[:7] + "!", "weak-password"} {
			request, err := http.NewRequest(http.MethodGet, at("https", host, port, "/"), nil)
			check(t, err)
			request.Header.Set("X-Text", guess)
			response, err := r.client(version).Do(request)
			check(t, err)
			piece := make([]byte, 256)
			if n, err := response.Body.Read(piece); string(piece[:n]) != " "+guess {
				t.Errorf("%q came back as %q, %v", guess, piece[:n], err)
			}
			response.Body.Close()
		}
	}
}

func TestProxyIsAskedForTheGrantedPort(t *testing.T) {
	asked := make(chan string, 1)
	proxy := serve(t, "127.0.0.1", netlab.Plain, func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI })
	r := newRig(t, 443, rule("api", host), func(c *Config) {
		c.Getenv = func(name string) string {
			return map[string]string{"HTTP_PROXY": at("http", "127.0.0.1", proxy, "")}[name]
		}
	})
	r.exchange(host, 443, "GET /x HTTP/1.1\r\nHost: "+host+"\r\nConnection: close\r\n\r\n")
	if got := <-asked; !strings.Contains(got, ":443/") {
		t.Errorf("only port 443 is granted, and the proxy was asked for %s", got)
	}
}

// Like Python's http.server, this server does not read the body of a GET.
func TestBodyOfAGetIsNoRequest(t *testing.T) {
	heard := make(chan string, 4)
	port := serveRaw(t, func(conn *net.TCPConn) {
		defer close(heard)
		for in := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			heard <- request.Method + " " + request.RequestURI
			if fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"); request.Close {
				return
			}
		}
	})
	r := newRig(t, port, "capabilities = [\"network_read\"]\n"+rule("api", "localhost"))
	const inner = "DELETE /all HTTP/1.1\r\nHost: localhost\r\n\r\n"
	r.exchange("localhost", port, fmt.Sprintf("GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(inner), inner))
	for line := range heard {
		if line != "GET /" {
			t.Errorf("under network_read the server ran %s", line)
		}
	}
}

func TestMethodOverridesAreJudged(t *testing.T) {
	port := serve(t, public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "secret=%v", r.Header.Get("X-Key") == token)
	})
	url := at("https", host, port, "/")
	// CGI, WSGI and Rack give both spellings the same name.
	r := newRig(t, port, rule("api", host, `methods = ["POST"]`))
	holds(t, fetch(r.client(1), "POST", url, nil, "X_HTTP_Method_Override", "DELETE"), "403")
	// The secret is for POST alone.
	r = newRig(t, port, rule("api", host, `methods = ["POST"]`)+rule("rest", host)+secret)
	if got := fetch(r.client(1), "POST", url, nil, "X-Key", r.Env["KEY"], "X-HTTP-Method-Override", "DELETE"); strings.Contains(got, "secret=true") {
		t.Error("the secret went with a request that asks for DELETE")
	}
}

func TestQueryCannotHoldASecondTarget(t *testing.T) {
	heard := make(chan string, 1)
	listener, port := netlab.Listen(t, public)
	go func() {
		conn, err := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}}).Accept()
		if err == nil {
			defer conn.Close()
			line, _ := bufio.NewReader(conn).ReadString('\n')
			heard <- line
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		}
	}()
	r := newRig(t, port, rule("api", host, `paths = ["/ok"]`))
	request, _ := http.NewRequest(http.MethodGet, at("https", host, port, "/ok"), nil)
	request.URL.RawQuery = "a /admin"
	response, err := r.client(2).Do(request)
	if err == nil {
		response.Body.Close()
	}
	if err != nil || response.StatusCode != http.StatusForbidden || len(heard) > 0 {
		t.Errorf("the answer is %v, %v", response, err)
	}
}

func TestLookupsCountAsUpload(t *testing.T) {
	r := newRig(t, 9, rule("any", "*.example.com", `protocol = "tcp"`)+"quota {\nupload = \"1KB\"\n}")
	for i := range 100 {
		_, _ = io.ReadAll(r.connect(fmt.Sprintf("%060d.example.com", i), 9))
	}
	if n := r.count("lookup "); n*60 > 1000 {
		t.Errorf("%d bytes left in lookups under upload = 1KB", n*60)
	}
}
