package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestNamesMayNotResolveToPrivateAddresses(t *testing.T) {
	port := proxylab.Serve(t, "::", netlab.TLS, proxylab.Hello)
	for _, limit := range []string{"", `methods = ["GET"]`} {
		r := proxylab.Start(t, port, proxylab.Rule("api", "api.example.com", limit)+proxylab.Rule("intranet", "wiki.example.com", "private = true", limit))
		get := func(host string) string {
			return proxylab.Fetch(r.Client(1), "GET", proxylab.URL("https", host, port, "/"), nil)
		}
		proxylab.Contains(t, get("api.example.com"), "200 hello")
		for _, address := range []string{proxylab.Private, "::ffff:" + proxylab.Private, "127.0.0.1", "::1"} {
			r.SetAddresses("api.example.com", address)
			r.SetAddresses("wiki.example.com", address)
			if got := get("api.example.com"); strings.Contains(got, "hello") {
				t.Errorf("%s was reached", address)
			}
			r.Expect("resolves to the private address " + strings.TrimPrefix(address, "::ffff:"))
			proxylab.Contains(t, get("wiki.example.com"), "200 hello")
		}
	}
}

func TestOnlyAllowedAddressesAreDialed(t *testing.T) {
	port := proxylab.Serve(t, "::", netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
	})
	r := proxylab.Start(t, port, proxylab.Rule("api", "api.example.com")+`network { deny = ["198.51.100.0/24"] }`)
	get := func() string {
		return proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", "api.example.com", port, "/"), nil)
	}
	r.SetAddresses("api.example.com", proxylab.Private, "2001:db8::1", proxylab.Public)
	proxylab.Contains(t, get(), "200 "+proxylab.Public)
	r.SetAddresses("api.example.com", "198.51.100.1")
	proxylab.Contains(t, get(), "403", `network.deny "198.51.100.0/24"`)
	r.SetAddresses("api.example.com")
	proxylab.Contains(t, get(), "502", "cannot look up api.example.com: no such host")
}

func TestResolveReplacesOnlyTheLookup(t *testing.T) {
	port := proxylab.Serve(t, "127.0.0.1", netlab.Plain, proxylab.Hello)
	loopback := []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	r := proxylab.Start(t, port, proxylab.Rule("a", "a.example.com")+proxylab.Rule("b", "b.example.com", "private = true"), func(c *proxy.Config) {
		c.Resolve = map[policy.Host][]netip.Addr{"a.example.com": loopback, "b.example.com": loopback}
	})
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", "a.example.com", port, "/"), nil), "403", "lacks private = true")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", "b.example.com", port, "/"), nil), "200")
}

func TestApproval(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	body := proxylab.Rule("tunnel", "a.example.com", "approve = true") +
		proxylab.Rule("read", "b.example.com", `methods = ["GET"]`) + proxylab.Rule("deploy", "b.example.com", `methods = ["POST"]`, "approve = true")
	var answer atomic.Bool
	var r *proxylab.Fixture
	r = proxylab.Start(t, port, body, func(c *proxy.Config) {
		c.Approve = func(_ context.Context, a policy.Access) bool {
			r.Record("asked %s", a)
			return answer.Load()
		}
	})
	tunnel, deploy := proxylab.URL("https", "a.example.com", port, "/"), proxylab.URL("https", "b.example.com", port, "/deploy")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", tunnel, nil), "error:")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "POST", deploy, nil), "403", "which was not given")
	if r.Count("lookup") > 0 {
		t.Error("a name was looked up without approval")
	}
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", deploy, nil), "200")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", deploy, nil, "X-HTTP-Method-Override", "post"), "403")
	answer.Store(true)
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", tunnel, nil), "200")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "POST", deploy, nil), "200")
	if connects, posts := r.Count("asked connect"), r.Count("asked POST"); connects != 2 || posts != 2 {
		t.Errorf("asked for %d connections and %d requests", connects, posts)
	}
	proxylab.Contains(t, proxylab.Fetch(proxylab.Start(t, port, body).Client(1), "POST", deploy, nil), "403", "no approver")
}

func TestDryRunChangesNothing(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	r := proxylab.Start(t, port, proxylab.Rule("web", "a.example.com")+proxylab.Rule("raw", "b.example.com", proxylab.TCP), func(c *proxy.Config) { c.DryRun = true })
	url := proxylab.URL("https", "a.example.com", port, "/")
	proxylab.Contains(t, proxylab.Fetch(r.Client(2), "GET", url, nil), "200")
	proxylab.Contains(t, proxylab.Fetch(r.Client(2), "DELETE", url, nil), "403", "a dry run")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", url, nil, "Upgrade", "websocket", "Connection", "Upgrade"), "403", "a dry run")
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("https", "b.example.com", port, "/"), nil), "error:")
	r.Expect("a dry run cannot tell what tcp would change")
}
