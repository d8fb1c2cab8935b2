package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestUpstreamProxy(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	var r *proxylab.Fixture
	proxyPort := proxylab.Serve(t, "127.0.0.1", netlab.Plain, func(w http.ResponseWriter, request *http.Request) {
		r.Record("proxy %s %s %s", request.Method, request.RequestURI, request.Header.Get("Proxy-Authorization"))
		if request.Method != http.MethodConnect || strings.HasPrefix(request.Host, "refused") {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		server, err := net.Dial("tcp", net.JoinHostPort(proxylab.Public, fmt.Sprint(port)))
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		if err == nil {
			defer server.Close()
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	})
	address := proxylab.URL("http", "me:pw@127.0.0.1", proxyPort, "")
	r = proxylab.Start(t, port, proxylab.Rule("tunnel", "*.example.com")+proxylab.Rule("read", "*.example.org", `methods = ["GET"]`), func(c *proxy.Config) {
		c.Getenv = proxylab.Env("HTTPS_PROXY", address, "http_proxy", address, "NO_PROXY", "near.example.com")
	})
	get := func(scheme, host string) string {
		return proxylab.Fetch(r.Client(1), "GET", proxylab.URL(scheme, host, port, "/x"), nil)
	}
	r.SetAddresses("unknown.example.com")
	for _, host := range []string{"far.example.com", "far.example.org", "unknown.example.com"} {
		proxylab.Contains(t, get("https", host), "200 hello")
		r.Expect(fmt.Sprintf("proxy CONNECT %s:%d Basic bWU6cHc=", host, port))
	}
	proxylab.Contains(t, get("http", "far.example.com"), "418")
	r.Expect("proxy GET " + proxylab.URL("http", "far.example.com", port, "/x") + " Basic bWU6cHc=")
	proxylab.Contains(t, get("https", "refused.example.org"), "502", "upstream proxy: it answered 418")
	proxylab.Contains(t, get("https", "near.example.com"), "200 hello")
	r.SetAddresses("inner.example.org", proxylab.Public, proxylab.Private)
	proxylab.Contains(t, get("https", "inner.example.org"), "403", "private address")
	if r.Count("CONNECT near")+r.Count("CONNECT inner") > 0 {
		t.Error("the upstream proxy was asked for an excluded or denied host")
	}
}

func TestUpstreamProxyIsAskedForTheGrantedPort(t *testing.T) {
	asked := make(chan string, 1)
	proxyPort := proxylab.Serve(t, "127.0.0.1", netlab.Plain, func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI })
	r := proxylab.Start(t, 443, proxylab.Rule("api", proxylab.Host), func(c *proxy.Config) {
		c.Getenv = proxylab.Env("HTTP_PROXY", proxylab.URL("http", "127.0.0.1", proxyPort, ""))
	})
	r.Exchange(proxylab.Host, 443, "GET /x HTTP/1.1\r\nHost: "+proxylab.Host+"\r\nConnection: close\r\n\r\n")
	if got := <-asked; !strings.Contains(got, ":443/") {
		t.Errorf("only port 443 is granted, and the proxy was asked for %s", got)
	}
}
