package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
)

const tcp = `protocol = "tcp"`

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func TestTLSPassesThroughUntouched(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	r := newRig(t, port, rule("api", "*.example.com"))
	conn := tls.Client(r.connect("api.example.com", port), r.tls("API.Example.com."))
	check(t, conn.Handshake())
	if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != "test server" {
		t.Errorf("the certificate is that of %q", got)
	}
	r.expect("allow connect api.example.com")
	for _, host := range []string{"example.com", "badexample.com"} {
		holds(t, fetch(r.client(1), "GET", at("https", host, port, "/"), nil), "error:")
		r.expect("no egress rule grants " + host)
	}
	if n := r.count("lookup"); n != 1 {
		t.Errorf("%d lookups, for one granted connection", n)
	}
}

func TestServerNameMustBeTheHost(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	for _, limit := range []string{"", `methods = ["GET"]`} {
		r := newRig(t, port, rule("api", "api.example.com", limit)+rule("address", public, limit))
		for _, host := range []string{"api.example.com", public} {
			if tls.Client(r.connect(host, port), r.tls("other.example.com")).Handshake() == nil {
				t.Errorf("another name got through to %s", host)
			}
			r.expect(`the TLS server name is "other.example.com", not ` + host)
		}
		check(t, tls.Client(r.connect("api.example.com", port), r.tls("api.example.com")).Handshake())
	}
	r := newRig(t, port, rule("api", "api.example.com")+rule("address", public))
	nameless := &tls.Config{InsecureSkipVerify: true}
	check(t, tls.Client(r.connect(public, port), nameless).Handshake())
	if tls.Client(r.connect("api.example.com", port), nameless).Handshake() == nil {
		t.Error("TLS without a name got through to a name")
	}
	r.expect("TLS names no server")
}

func TestHTTPRuleCarriesNothingElse(t *testing.T) {
	port := serveRaw(t, func(conn *net.TCPConn) {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprint(conn, line)
	})
	const banner = "SSH-2.0-OpenSSH_9.2\r\n"
	r := newRig(t, port, rule("web", "localhost"))
	if got := r.exchange("localhost", port, banner); got != "" {
		t.Errorf("got %q", got)
	}
	r.expect("speaks only HTTP and TLS")
	holds(t, newRig(t, port, rule("ssh", "localhost", tcp)).exchange("localhost", port, banner), banner)
}

func TestNamesDoNotLeadToPrivateAddresses(t *testing.T) {
	port := serve(t, "::", netlab.TLS, hello)
	for _, limit := range []string{"", `methods = ["GET"]`} {
		r := newRig(t, port, rule("api", "api.example.com", limit)+rule("intranet", "wiki.example.com", "private = true", limit))
		get := func(host string) string { return fetch(r.client(1), "GET", at("https", host, port, "/"), nil) }
		holds(t, get("api.example.com"), "200 hello")
		for _, address := range []string{private, "::ffff:" + private, "127.0.0.1", "::1"} {
			r.answer("api.example.com", address)
			r.answer("wiki.example.com", address)
			if got := get("api.example.com"); strings.Contains(got, "hello") {
				t.Errorf("%s was reached", address)
			}
			r.expect("resolves to the private address " + strings.TrimPrefix(address, "::ffff:"))
			holds(t, get("wiki.example.com"), "200 hello")
		}
	}
}

func TestOnlyOpenAddressesAreDialled(t *testing.T) {
	port := serve(t, "::", netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
	})
	r := newRig(t, port, rule("api", "api.example.com")+`network { deny = ["198.51.100.0/24"] }`)
	get := func() string { return fetch(r.client(1), "GET", at("http", "api.example.com", port, "/"), nil) }
	r.answer("api.example.com", private, "2001:db8::1", public)
	holds(t, get(), "200 "+public)
	r.answer("api.example.com", "198.51.100.1")
	holds(t, get(), "403", `network.deny "198.51.100.0/24"`)
	r.answer("api.example.com")
	holds(t, get(), "502", "cannot look up api.example.com: no such host")
}

func TestResolveReplacesOnlyTheLookup(t *testing.T) {
	port := serve(t, "127.0.0.1", netlab.Plain, hello)
	loopback := []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	r := newRig(t, port, rule("a", "a.example.com")+rule("b", "b.example.com", "private = true"), func(c *Config) {
		c.Resolve = map[policy.Host][]netip.Addr{"a.example.com": loopback, "b.example.com": loopback}
	})
	holds(t, fetch(r.client(1), "GET", at("http", "a.example.com", port, "/"), nil), "403", "lacks private = true")
	holds(t, fetch(r.client(1), "GET", at("http", "b.example.com", port, "/"), nil), "200")
}

func TestTCPKeepsBytesAndHalfClose(t *testing.T) {
	port := serveRaw(t, echo)
	r := newRig(t, port, rule("echo", "localhost", tcp))
	conn, sent := r.connect("localhost", port), make([]byte, 8<<20)
	rand.Read(sent)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back, %v", len(got), err)
	}
	if up, down := r.Traffic(); up != 8<<20 || down != 8<<20 {
		t.Errorf("counted %d up and %d down", up, down)
	}
}

func TestResetIsPassedOn(t *testing.T) {
	port := serveRaw(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		reset(conn)
	})
	conn := newRig(t, port, rule("raw", "localhost", tcp)).connect("localhost", port)
	fmt.Fprint(conn, "x")
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestLastWordsLeaveBeforeClose(t *testing.T) {
	heard := make(chan string, 1)
	port := serveRaw(t, func(conn *net.TCPConn) {
		text, _ := io.ReadAll(conn)
		heard <- string(text)
	})
	r := newRig(t, port, rule("raw", "localhost", tcp))
	conn := r.connect("localhost", port)
	fmt.Fprint(conn, "goodbye")
	conn.Close()
	r.Close()
	holds(t, <-heard, "goodbye")
}

func TestApproval(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	body := rule("tunnel", "a.example.com", "approve = true") +
		rule("read", "b.example.com", `methods = ["GET"]`) + rule("deploy", "b.example.com", `methods = ["POST"]`, "approve = true")
	var answer atomic.Bool
	var r *rig
	r = newRig(t, port, body, func(c *Config) {
		c.Approve = func(_ context.Context, a policy.Access) bool {
			r.note("asked %s", a)
			return answer.Load()
		}
	})
	tunnel, deploy := at("https", "a.example.com", port, "/"), at("https", "b.example.com", port, "/deploy")
	holds(t, fetch(r.client(1), "GET", tunnel, nil), "error:")
	holds(t, fetch(r.client(1), "POST", deploy, nil), "403", "which was not given")
	if r.count("lookup") > 0 {
		t.Error("a name was looked up without approval")
	}
	holds(t, fetch(r.client(1), "GET", deploy, nil), "200")
	holds(t, fetch(r.client(1), "GET", deploy, nil, "X-HTTP-Method-Override", "post"), "403")
	answer.Store(true)
	holds(t, fetch(r.client(1), "GET", tunnel, nil), "200")
	holds(t, fetch(r.client(1), "POST", deploy, nil), "200")
	if connects, posts := r.count("asked connect"), r.count("asked POST"); connects != 2 || posts != 2 {
		t.Errorf("asked for %d connections and %d requests", connects, posts)
	}
	holds(t, fetch(newRig(t, port, body).client(1), "POST", deploy, nil), "403", "nobody to ask")
}

func TestDryRunChangesNothing(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	r := newRig(t, port, rule("web", "a.example.com")+rule("raw", "b.example.com", tcp), func(c *Config) { c.DryRun = true })
	url := at("https", "a.example.com", port, "/")
	holds(t, fetch(r.client(2), "GET", url, nil), "200")
	holds(t, fetch(r.client(2), "DELETE", url, nil), "403", "a dry run")
	holds(t, fetch(r.client(1), "GET", url, nil, "Upgrade", "websocket", "Connection", "Upgrade"), "403", "a dry run")
	holds(t, fetch(r.client(1), "GET", at("https", "b.example.com", port, "/"), nil), "error:")
	r.expect("a dry run cannot tell what tcp would change")
}

func TestHostProxy(t *testing.T) {
	port := serve(t, public, netlab.TLS, hello)
	var r *rig
	proxy := serve(t, "127.0.0.1", netlab.Plain, func(w http.ResponseWriter, request *http.Request) {
		r.note("proxy %s %s %s", request.Method, request.RequestURI, request.Header.Get("Proxy-Authorization"))
		if request.Method != http.MethodConnect || strings.HasPrefix(request.Host, "shunned") {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		server, err := net.Dial("tcp", net.JoinHostPort(public, fmt.Sprint(port)))
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		if err == nil {
			defer server.Close()
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	})
	address := at("http", "me:pw@127.0.0.1", proxy, "")
	r = newRig(t, port, rule("tunnel", "*.example.com")+rule("read", "*.example.org", `methods = ["GET"]`), func(c *Config) {
		c.Getenv = func(name string) string {
			return map[string]string{"HTTPS_PROXY": address, "http_proxy": address, "NO_PROXY": "near.example.com"}[name]
		}
	})
	get := func(scheme, host string) string { return fetch(r.client(1), "GET", at(scheme, host, port, "/x"), nil) }
	r.answer("unknown.example.com")
	for _, host := range []string{"far.example.com", "far.example.org", "unknown.example.com"} {
		holds(t, get("https", host), "200 hello")
		r.expect(fmt.Sprintf("proxy CONNECT %s:%d Basic bWU6cHc=", host, port))
	}
	holds(t, get("http", "far.example.com"), "418")
	r.expect("proxy GET " + at("http", "far.example.com", port, "/x") + " Basic bWU6cHc=")
	holds(t, get("https", "shunned.example.org"), "502", "the host's proxy: it answered 418")
	holds(t, get("https", "near.example.com"), "200 hello")
	r.answer("inner.example.org", public, private)
	holds(t, get("https", "inner.example.org"), "403", "private address")
	if r.count("CONNECT near")+r.count("CONNECT inner") > 0 {
		t.Error("the proxy was asked for a host that it must not be")
	}
}
