// Package proxylab runs a whole egress proxy for the tests of package proxy and of its
// protocol handlers. A package that uses it must run its tests through [netlab.Main].
//
// It is under testdata because it links the policy compiler, which no package of the runner
// may, and internal/testutil cannot import the runner's internal packages.
package proxylab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// These are the addresses that [SetUpNetwork] adds to the tests' own loopback.
const (
	Public  = "203.0.113.5"
	Private = "10.9.8.7"
)

const (
	// Token is the value of the secret in [SecretBlock].
	Token = "tok-9f8e7d6c5b4a/39281706+f5e4"
	// Timeout bounds every wait in a test.
	Timeout = 10 * time.Second
	// Host is a name that netlab's certificate is valid for.
	Host = "api.example.com"
	// TCP is an attribute for [Rule].
	TCP = `protocol = "tcp"`
	// SecretBlock gives the egress rule "api" the secret KEY, whose value is [Token].
	SecretBlock = "secret \"KEY\" {\nenv = \"TOKEN\"\negress = [\"api\"]\n}\n"
)

var addresses sync.Once

// SetUpNetwork brings up the loopback, with the addresses [Public] and [Private].
func SetUpNetwork(t testing.TB) {
	addresses.Do(func() {
		netlab.AddAddresses(t, Public, Private)
		lab.Check(t, netns.LoopbackUp())
	})
}

// Fixture is a proxy to which tests pass connections directly, without an nftables ruleset.
type Fixture struct {
	*proxy.Proxy
	// Decider is the one that the proxy asks.
	Decider *policy.Decider
	T       testing.TB
	// Listener accepts the connections that Dial makes.
	Listener net.Listener

	dialing sync.Mutex
	mu      sync.Mutex
	events  []string
	// answers holds the addresses of names. Any other name resolves to [Public].
	answers map[string][]string
}

// Start starts a proxy for a policy's body, in which PORT is replaced by port. The policy has
// every network capability unless it lists its own.
func Start(t testing.TB, port uint16, body string, adjust ...func(*proxy.Config)) *Fixture {
	t.Helper()
	SetUpNetwork(t)
	if !strings.Contains(body, "capabilities") {
		body = "capabilities = [\"full_network\"]\n" + body
	}
	f := &Fixture{T: t, answers: map[string][]string{}}
	config := proxy.Config{
		Decider: netlab.Policy(t, strings.ReplaceAll(body, "PORT", fmt.Sprint(port))).Decider(policy.AssumedLayout()),
		Roots:   netlab.ServerIdentity().RootPEM, Trust: trust.Location{Dir: "/trust"},
		Getenv:       Env("TOKEN", Token),
		QuotaReached: func(name policy.QuotaName) { f.Record("reached %s", name) },
		Events: proxy.Events{
			Decided:    func(a policy.Access, d policy.Decision) { f.Record("%s %s (%s)", d.Effect, a, d.Reason) },
			SecretUsed: func(name string, a policy.Access) { f.Record("used %s in %s", name, a) },
			Failed:     func(a policy.Access, err error) { f.Record("failed %s (%v)", a, err) },
		},
	}
	for _, change := range adjust {
		change(&config)
	}
	var err error
	config.Lookup, f.Decider = f.lookUp, config.Decider
	f.Proxy, err = proxy.New(context.Background(), config)
	lab.Check(t, err)
	f.Listener, _ = netlab.Listen(t, "127.0.0.1")
	t.Cleanup(func() {
		f.Close()
		if all := f.Events(); strings.Contains(all, Token[4:12]) {
			t.Errorf("the secret was reported:\n%s", all)
		}
	})
	return f
}

// Record adds an event.
func (f *Fixture) Record(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.events) < 1000 {
		f.events = append(f.events, fmt.Sprintf(format, args...))
	}
}

// Count returns how many events contain text.
func (f *Fixture) Count(text string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range f.events {
		if strings.Contains(event, text) {
			n++
		}
	}
	return n
}

// Events returns all recorded events, one on each line.
func (f *Fixture) Events() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.events, "\n")
}

// Expect waits for an event that contains text.
func (f *Fixture) Expect(text string) {
	f.T.Helper()
	if !Eventually(func() bool { return f.Count(text) > 0 }) {
		f.T.Errorf("no event contains %q:\n%s", text, f.Events())
	}
}

// SetAddresses sets the result of looking up a name. With no addresses, the lookup fails.
func (f *Fixture) SetAddresses(host string, addresses ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answers[host] = addresses
}

func (f *Fixture) lookUp(_ context.Context, _, host string) (all []netip.Addr, err error) {
	f.Record("lookup %s", host)
	f.mu.Lock()
	defer f.mu.Unlock()
	texts, given := f.answers[host]
	if !given {
		texts = []string{Public}
	} else if texts == nil {
		return nil, &net.DNSError{Err: "no such host"}
	}
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all, nil
}

// Dial connects to HOST:PORT through the proxy.
func (f *Fixture) Dial(_ context.Context, _, address string) (net.Conn, error) {
	to, err := policy.ParseAccess("connect " + address)
	if err != nil {
		return nil, err
	}
	f.dialing.Lock()
	defer f.dialing.Unlock()
	client, err := net.Dial("tcp", f.Listener.Addr().String())
	if err != nil {
		return nil, err
	}
	server, err := f.Listener.Accept()
	if err == nil {
		f.ServeConn(server.(*net.TCPConn), f.Decider.Route(to.Host, to.Port), netip.MustParseAddr("127.0.0.1"))
	}
	return client, err
}

// Connect is Dial with a deadline, for a connection that is closed when the test ends.
func (f *Fixture) Connect(host string, port uint16) *net.TCPConn {
	f.T.Helper()
	conn, err := f.Dial(context.Background(), "tcp", net.JoinHostPort(host, fmt.Sprint(port)))
	lab.Check(f.T, err)
	lab.Check(f.T, conn.SetDeadline(time.Now().Add(Timeout)))
	f.T.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// Exchange sends text on a new connection, and returns all that it receives.
func (f *Fixture) Exchange(host string, port uint16, text string) string {
	conn := f.Connect(host, port)
	fmt.Fprint(conn, text)
	got, _ := io.ReadAll(conn)
	return string(got)
}

// TLSConfig trusts what a program in the sandbox would.
func (f *Fixture) TLSConfig(serverName string) *tls.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(slices.Concat(f.Files["/trust/extra.pem"], netlab.ServerIdentity().RootPEM))
	return &tls.Config{RootCAs: pool, ServerName: serverName}
}

// Client returns a client that uses one version of HTTP through the proxy.
func (f *Fixture) Client(version int) *http.Client {
	transport := &http.Transport{DialContext: f.Dial, TLSClientConfig: f.TLSConfig(""), Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	f.T.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}
