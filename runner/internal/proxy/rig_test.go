package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// The tests have a network namespace to themselves, where lo has these too.
const (
	public  = "203.0.113.5"
	private = "10.9.8.7"
)

const (
	token    = "tok-9f8e7d6c5b4a/39281706+f5e4"
	waitTime = 10 * time.Second
)

func TestMain(m *testing.M) { os.Exit(netlab.Main(m)) }

var addresses sync.Once

func ownNetwork(t testing.TB) {
	addresses.Do(func() {
		netlab.AddAddresses(t, public, private)
		check(t, netns.LoopbackUp())
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t testing.TB, address string, wire netlab.Wire, handler http.HandlerFunc) uint16 {
	ownNetwork(t)
	return netlab.Serve(t, address, wire, handler)
}

func serveRaw(t testing.TB, handle func(*net.TCPConn)) uint16 {
	ownNetwork(t)
	return netlab.ServeTCP(t, handle)
}

func hello(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "hello %s %s", r.Method, r.RequestURI)
}

// rig is a proxy that tests hand connections to, in the ruleset's place.
type rig struct {
	*Proxy
	t     testing.TB
	front net.Listener

	dialing sync.Mutex
	mu      sync.Mutex
	events  []string
	// answers holds the addresses of names. Others lead to the public address.
	answers map[string][]string
}

// newRig starts a proxy for a policy's body, in which PORT stands for the port. The
// policy has every network capability unless it says otherwise.
func newRig(t testing.TB, port uint16, body string, adjust ...func(*Config)) *rig {
	t.Helper()
	ownNetwork(t)
	if !strings.Contains(body, "capabilities") {
		body = "capabilities = [\"full_network\"]\n" + body
	}
	r := &rig{t: t, answers: map[string][]string{}}
	config := Config{
		Decider: netlab.Policy(t, strings.ReplaceAll(body, "PORT", fmt.Sprint(port))).Decider(policy.AssumedLayout()),
		Roots:   netlab.ServerIdentity().RootPEM, Trust: trust.Place{Dir: "/trust"},
		Getenv:       func(name string) string { return map[string]string{"TOKEN": token}[name] },
		Decided:      func(a policy.Access, d policy.Decision) { r.note("%s %s (%s)", d.Effect, a, d.Reason) },
		SecretUsed:   func(name string, a policy.Access) { r.note("used %s in %s", name, a) },
		QuotaReached: func(name policy.QuotaName) { r.note("reached %s", name) },
		Failed:       func(a policy.Access, err error) { r.note("failed %s (%v)", a, err) },
	}
	for _, f := range adjust {
		f(&config)
	}
	var err error
	r.Proxy, err = New(context.Background(), config)
	check(t, err)
	r.lookup = r.lookUp
	r.front, _ = netlab.Listen(t, "127.0.0.1")
	t.Cleanup(func() {
		r.cancel()
		r.Close()
		if all := strings.Join(r.events, "\n"); strings.Contains(all, token[4:12]) {
			t.Errorf("the secret was reported:\n%s", all)
		}
	})
	return r
}

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) < 1000 {
		r.events = append(r.events, fmt.Sprintf(format, args...))
	}
}

func (r *rig) count(text string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range r.events {
		if strings.Contains(event, text) {
			n++
		}
	}
	return n
}

func (r *rig) expect(text string) {
	r.t.Helper()
	if !eventually(func() bool { return r.count(text) > 0 }) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.t.Errorf("no event holds %q:\n%s", text, strings.Join(r.events, "\n"))
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(waitTime); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (r *rig) answer(host string, addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[host] = addresses
}

func (r *rig) lookUp(_ context.Context, _, host string) (all []netip.Addr, err error) {
	r.note("lookup %s", host)
	r.mu.Lock()
	defer r.mu.Unlock()
	texts, given := r.answers[host]
	if !given {
		texts = []string{public}
	} else if texts == nil {
		return nil, &net.DNSError{Err: "no such host"}
	}
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all, nil
}

func (r *rig) dial(_ context.Context, _, address string) (net.Conn, error) {
	to, err := policy.ParseAccess("connect " + address)
	if err != nil {
		return nil, err
	}
	r.dialing.Lock()
	defer r.dialing.Unlock()
	client, err := net.Dial("tcp", r.front.Addr().String())
	if err != nil {
		return nil, err
	}
	server, err := r.front.Accept()
	if err == nil {
		r.open(server.(*net.TCPConn), r.config.Decider.Route(to.Host, to.Port), netip.MustParseAddr("127.0.0.1"))
	}
	return client, err
}

func (r *rig) connect(host string, port uint16) *net.TCPConn {
	r.t.Helper()
	conn, err := r.dial(context.Background(), "tcp", net.JoinHostPort(host, fmt.Sprint(port)))
	check(r.t, err)
	check(r.t, conn.SetDeadline(time.Now().Add(waitTime)))
	r.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// exchange sends text and gives all that comes back.
func (r *rig) exchange(host string, port uint16, text string) string {
	conn := r.connect(host, port)
	fmt.Fprint(conn, text)
	got, _ := io.ReadAll(conn)
	return string(got)
}

// tls trusts what a program in the sandbox would.
func (r *rig) tls(serverName string) *tls.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(slices.Concat(r.Files["/trust/extra.pem"], netlab.ServerIdentity().RootPEM))
	return &tls.Config{RootCAs: pool, ServerName: serverName}
}

// client speaks one version of HTTP through the proxy.
func (r *rig) client(version int) *http.Client {
	transport := &http.Transport{DialContext: r.dial, TLSClientConfig: r.tls(""), Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// fetch returns "STATUS BODY", or the error. Headers are names and values in turn.
func fetch(client *http.Client, method, url string, body io.Reader, headers ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), waitTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return "error: " + err.Error()
	}
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return "error: " + err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func holds(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %.600q, which lacks %q", got, part)
		}
	}
}

func at(scheme, host string, port uint16, path string) string {
	return fmt.Sprintf("%s://%s:%d%s", scheme, host, port, path)
}

// eachWire runs a test for each pairing of a client's HTTP and a server's.
func eachWire(t *testing.T, test func(t *testing.T, version int, wire netlab.Wire, scheme string)) {
	for version := 1; version <= 2; version++ {
		for wire, name := range map[netlab.Wire]string{netlab.Plain: "plain", netlab.TLS: "TLS", netlab.TLSWithoutHTTP2: "old_TLS"} {
			t.Run(fmt.Sprintf("HTTP%d_to_%s", version, name), func(t *testing.T) {
				test(t, version, wire, map[bool]string{true: "http", false: "https"}[wire == netlab.Plain])
			})
		}
	}
}

// rule is an egress block for PORT.
func rule(name, host string, lines ...string) string {
	return fmt.Sprintf("egress %q {\nhosts = [%q]\nports = [PORT]\n%s\n}\n", name, host, strings.Join(lines, "\n"))
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
