package http_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// The server echoes the workload's own text, and then waits.
func TestEchoConfirmsNoGuessAtASecret(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, " "+r.Header.Get("X-Text"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	body := proxylab.Rule("api", proxylab.Host) + proxylab.SecretBlock + proxylab.Rule("other", "vault.example.org") + "secret \"OTHER\" {\nenv = \"OTHER\"\negress = [\"other\"]\n}\n"
	r := proxylab.Start(t, port, body, func(c *proxy.Config) {
		c.Getenv = proxylab.Env("TOKEN", proxylab.Token, "OTHER", "weak-password")
	})
	for version := 1; version <= 2; version++ {
		for _, guess := range []string{proxylab.Token[:8], proxylab.Token[:7] + "!", "weak-password"} {
			request, err := http.NewRequest(http.MethodGet, proxylab.URL("https", proxylab.Host, port, "/"), nil)
			lab.Check(t, err)
			request.Header.Set("X-Text", guess)
			response, err := r.Client(version).Do(request)
			lab.Check(t, err)
			piece := make([]byte, 256)
			if n, err := response.Body.Read(piece); string(piece[:n]) != " "+guess {
				t.Errorf("%q came back as %q, %v", guess, piece[:n], err)
			}
			response.Body.Close()
		}
	}
}

// Like Python's http.server, this server does not read the body of a GET.
func TestBodyOfAGetIsNoRequest(t *testing.T) {
	received := make(chan string, 4)
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		defer close(received)
		for in := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			received <- request.Method + " " + request.RequestURI
			if fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"); request.Close {
				return
			}
		}
	})
	r := proxylab.Start(t, port, "capabilities = [\"network_read\"]\n"+proxylab.Rule("api", "localhost"))
	const inner = "DELETE /all HTTP/1.1\r\nHost: localhost\r\n\r\n"
	r.Exchange("localhost", port, fmt.Sprintf("GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(inner), inner))
	for line := range received {
		if line != "GET /" {
			t.Errorf("under network_read the server ran %s", line)
		}
	}
}

func TestMethodOverridesMustBeGranted(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "secret=%v", r.Header.Get("X-Key") == proxylab.Token)
	})
	url := proxylab.URL("https", proxylab.Host, port, "/")
	// CGI, WSGI and Rack give both spellings the same name.
	r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["POST"]`))
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "POST", url, nil, "X_HTTP_Method_Override", "DELETE"), "403")
	// The secret is for POST alone.
	r = proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["POST"]`)+proxylab.Rule("rest", proxylab.Host)+proxylab.SecretBlock)
	if got := proxylab.Fetch(r.Client(1), "POST", url, nil, "X-Key", r.Env["KEY"], "X-HTTP-Method-Override", "DELETE"); strings.Contains(got, "secret=true") {
		t.Error("the secret went with a request that asks for DELETE")
	}
}

func TestQueryCannotHoldASecondTarget(t *testing.T) {
	received := make(chan string, 1)
	listener, port := netlab.Listen(t, proxylab.Public)
	go func() {
		conn, err := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}}).Accept()
		if err == nil {
			defer conn.Close()
			line, _ := bufio.NewReader(conn).ReadString('\n')
			received <- line
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		}
	}()
	r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `paths = ["/ok"]`))
	request, _ := http.NewRequest(http.MethodGet, proxylab.URL("https", proxylab.Host, port, "/ok"), nil)
	request.URL.RawQuery = "a /admin"
	response, err := r.Client(2).Do(request)
	if err == nil {
		response.Body.Close()
	}
	if err != nil || response.StatusCode != http.StatusForbidden || len(received) > 0 {
		t.Errorf("the response is %v, %v", response, err)
	}
}
