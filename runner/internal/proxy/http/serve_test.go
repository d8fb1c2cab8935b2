package http_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestTLSPassesThroughUntouched(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	r := proxylab.Start(t, port, proxylab.Rule("api", "*.example.com"))
	conn := tls.Client(r.Connect("api.example.com", port), r.TLSConfig("API.Example.com."))
	lab.Check(t, conn.Handshake())
	if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != "test server" {
		t.Errorf("the certificate is that of %q", got)
	}
	r.Expect("allow connect api.example.com")
	for _, host := range []string{"example.com", "badexample.com"} {
		proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("https", host, port, "/"), nil), "error:")
		r.Expect("no egress rule grants " + host)
	}
	if n := r.Count("lookup"); n != 1 {
		t.Errorf("%d lookups, for one granted connection", n)
	}
}

func TestServerNameMustBeTheHost(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, proxylab.Hello)
	for _, limit := range []string{"", `methods = ["GET"]`} {
		r := proxylab.Start(t, port, proxylab.Rule("api", "api.example.com", limit)+proxylab.Rule("address", proxylab.Public, limit))
		for _, host := range []string{"api.example.com", proxylab.Public} {
			if tls.Client(r.Connect(host, port), r.TLSConfig("other.example.com")).Handshake() == nil {
				t.Errorf("another name got through to %s", host)
			}
			r.Expect(`the TLS server name is "other.example.com", not ` + host)
		}
		lab.Check(t, tls.Client(r.Connect("api.example.com", port), r.TLSConfig("api.example.com")).Handshake())
	}
	r := proxylab.Start(t, port, proxylab.Rule("api", "api.example.com")+proxylab.Rule("address", proxylab.Public))
	nameless := &tls.Config{InsecureSkipVerify: true}
	lab.Check(t, tls.Client(r.Connect(proxylab.Public, port), nameless).Handshake())
	if tls.Client(r.Connect("api.example.com", port), nameless).Handshake() == nil {
		t.Error("TLS without a name got through to a name")
	}
	r.Expect("the TLS server name is missing")
}

func TestHTTPRuleCarriesNothingElse(t *testing.T) {
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprint(conn, line)
	})
	const banner = "SSH-2.0-OpenSSH_9.2\r\n"
	r := proxylab.Start(t, port, proxylab.Rule("web", "localhost"))
	if got := r.Exchange("localhost", port, banner); got != "" {
		t.Errorf("got %q", got)
	}
	r.Expect("allows only HTTP and TLS")
	proxylab.Contains(t, proxylab.Start(t, port, proxylab.Rule("ssh", "localhost", proxylab.TCP)).Exchange("localhost", port, banner), banner)
}
