package proxylab

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
)

// Serve runs a web server at an address until the test ends, and returns its port.
func Serve(t testing.TB, address string, wire netlab.Wire, handler http.HandlerFunc) uint16 {
	SetUpNetwork(t)
	return netlab.Serve(t, address, wire, handler)
}

// ServeTCP runs a TCP server on 127.0.0.1 until the test ends, and returns its port.
func ServeTCP(t testing.TB, handle func(*net.TCPConn)) uint16 {
	SetUpNetwork(t)
	return netlab.ServeTCP(t, handle)
}

// Hello responds with the request's method and URI.
func Hello(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "hello %s %s", r.Method, r.RequestURI)
}

// Fetch returns "STATUS BODY", or the error. The headers alternate between names and values.
func Fetch(client *http.Client, method, url string, body io.Reader, headers ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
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

// Contains fails the test unless got contains every part.
func Contains(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %.600q, which lacks %q", got, part)
		}
	}
}

// Eventually reports whether a condition becomes true within [Timeout].
func Eventually(condition func() bool) bool {
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// URL joins the parts of a URL.
func URL(scheme, host string, port uint16, path string) string {
	return fmt.Sprintf("%s://%s:%d%s", scheme, host, port, path)
}

// EachWire runs a test for each combination of the client's HTTP version and the kind of
// server.
func EachWire(t *testing.T, test func(t *testing.T, version int, wire netlab.Wire, scheme string)) {
	for version := 1; version <= 2; version++ {
		for wire, name := range map[netlab.Wire]string{netlab.Plain: "plain", netlab.TLS: "TLS", netlab.TLSWithoutHTTP2: "old_TLS"} {
			t.Run(fmt.Sprintf("HTTP%d_to_%s", version, name), func(t *testing.T) {
				scheme := "https"
				if wire == netlab.Plain {
					scheme = "http"
				}
				test(t, version, wire, scheme)
			})
		}
	}
}

// Rule returns an egress block for PORT.
func Rule(name, host string, lines ...string) string {
	return fmt.Sprintf("egress %q {\nhosts = [%q]\nports = [PORT]\n%s\n}\n", name, host, strings.Join(lines, "\n"))
}

// Output returns a command's stdout and stderr, whether or not it succeeds.
func Output(cmd *exec.Cmd) string {
	text, _ := cmd.CombinedOutput()
	return strings.TrimSpace(string(text))
}

// Equal fails the test unless got is want.
func Equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %.900q\nwant %.900q", got, want)
	}
}

// DryRun adjusts a configuration for a dry run.
func DryRun(c *proxy.Config) { c.DryRun = true }

// Zeros is an endless reader of zero bytes.
type Zeros struct{}

func (Zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// ClientHello returns the first bytes that a TLS client sends.
func ClientHello(t testing.TB, serverName string) []byte {
	var sent bytes.Buffer
	_ = tls.Client(writeOnlyConn{to: &sent}, &tls.Config{ServerName: serverName}).Handshake()
	if sent.Len() == 0 {
		t.Fatal("no ClientHello")
	}
	return sent.Bytes()
}

type writeOnlyConn struct {
	net.Conn
	to io.Writer
}

func (r writeOnlyConn) Write(p []byte) (int, error) { return r.to.Write(p) }
func (writeOnlyConn) Read([]byte) (int, error)      { return 0, io.EOF }

// Env returns a replacement for [os.Getenv]. Its arguments alternate between names and values.
func Env(pairs ...string) func(string) string {
	values := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		values[pair[0]] = pair[1]
	}
	return func(name string) string { return values[name] }
}
