package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// misbehave answers by the request's path, and quotes the secret where it can.
func misbehave(conn *net.TCPConn) {
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	key := request.Header.Get("X-Key")
	switch request.URL.Path {
	case "/hang":
		_, _ = io.Copy(io.Discard, conn)
	case "/reset":
		reset(conn)
	case "/garbage":
		fmt.Fprint(conn, key, "\x00\xff\r\n\r\n")
	case "/endless-header":
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nX: ", strings.Repeat("x", 4<<20))
	case "/endless-interim":
		fmt.Fprint(conn, strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 100))
	case "/switch":
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n")
	case "/status":
		fmt.Fprint(conn, "HTTP/1.1 007 Odd\r\n\r\n")
	case "/cut":
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n")
	case "/bad-trailer":
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", key, "\r\n\r\n")
	default:
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", key)
	}
}

func TestFaultyServerCostsOneRequest(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	port := serveRaw(t, misbehave)
	r := newRig(t, port, rule("api", "localhost")+secret+"quota { connections = 2 }")
	client := r.client(1)
	get := func(path string) string {
		return fetch(client, "GET", at("http", "localhost", port, path), nil, "X-Key", r.Env["KEY"])
	}
	for path, want := range map[string]string{
		"/reset": "502", "/garbage": "502", "/endless-header": "502", "/endless-interim": "502", "/switch": "502", "/status": "502",
		"/cut": "error:", "/bad-trailer": "error:",
	} {
		got := get(path)
		if holds(t, got, want); strings.Contains(got, token[4:12]) {
			t.Errorf("%s shows the secret: %s", path, got)
		}
		r.expect("failed GET " + at("http", "localhost", port, path))
		holds(t, get("/"), "200 ok")
	}
	// A client that gives up on a server gets its slot back.
	client.CloseIdleConnections()
	for range 4 {
		client.Timeout = 30 * time.Millisecond
		holds(t, get("/hang"), "error:")
	}
	client.Timeout = 0
	holds(t, get("/"), "200 ok")
	if log.SetOutput(os.Stderr); logged.Len() > 0 {
		t.Errorf("logged: %s", &logged)
	}
}

func clientHello(t testing.TB, serverName string) []byte {
	var sent bytes.Buffer
	_ = tls.Client(recorder{to: &sent}, &tls.Config{ServerName: serverName}).Handshake()
	if sent.Len() == 0 {
		t.Fatal("no ClientHello")
	}
	return sent.Bytes()
}

type recorder struct {
	net.Conn
	to io.Writer
}

func (r recorder) Write(p []byte) (int, error) { return r.to.Write(p) }
func (recorder) Read([]byte) (int, error)      { return 0, io.EOF }

func TestHalfARequestCostsOneConnection(t *testing.T) {
	port := serve(t, public, netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hello(w, r)
	})
	r := newRig(t, port, rule("api", host, `methods = ["GET", "PUT"]`)+`quota { connect_timeout = "500ms" }`)
	const head = "PUT / HTTP/1.1\r\nHost: api.example.com\r\n"
	greeting := string(clientHello(t, host))
	var stuck []net.Conn
	for _, half := range []string{"", "GE", head, greeting[:100], greeting, head + "Transfer-Encoding: chunked\r\n\r\nzz\r\n"} {
		stuck = append(stuck, r.connect(host, port))
		fmt.Fprint(stuck[len(stuck)-1], half)
	}
	short := r.connect(host, port)
	fmt.Fprint(short, head, "Content-Length: 10\r\n\r\nhalf")
	check(t, short.CloseWrite())
	holds(t, fetch(r.client(1), "GET", at("http", host, port, "/"), nil, "Connection", "close"), "200")
	for i, conn := range append(stuck, short) {
		if _, err := io.ReadAll(conn); os.IsTimeout(err) {
			t.Errorf("connection %d was kept", i)
		}
	}
	if !eventually(func() bool { return len(r.slots.taken) == 0 }) {
		t.Errorf("%d slots are still taken", len(r.slots.taken))
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	ownNetwork(t)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		return len(entries)
	}
	port := serve(t, public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(w, zeros{}, 1<<20)
		<-r.Context().Done()
	})
	fds, goroutines := descriptors(), runtime.NumGoroutine()
	r := newRig(t, port, rule("tunnel", "a.example.com")+rule("read", "b.example.com", `methods = ["GET"]`))
	ctx, hangUp := context.WithCancel(context.Background())
	for _, host := range []string{"a.example.com", "b.example.com"} {
		for version := 1; version <= 2; version++ {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, at("https", host, port, "/"), nil)
			check(t, err)
			response, err := r.client(version).Do(request)
			check(t, err)
			_, err = io.CopyN(io.Discard, response.Body, 1<<19)
			check(t, err)
		}
	}
	r.Close()
	r.front.Close()
	hangUp()
	if !eventually(func() bool { return descriptors() <= fds && runtime.NumGoroutine() <= goroutines }) {
		stacks := make([]byte, 1<<16)
		t.Errorf("%d descriptors became %d, and these run:\n%s", fds, descriptors(), stacks[:runtime.Stack(stacks, true)])
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	const half = 128 << 20
	port := serve(t, public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.CopyN(w, zeros{}, n)
	})
	r := newRig(t, port, rule("api", host)+secret)
	peak, done := make(chan uint64), make(chan struct{})
	runtime.GC()
	go func() {
		var stats runtime.MemStats
		for most := uint64(0); ; {
			runtime.ReadMemStats(&stats)
			most = max(most, stats.HeapAlloc)
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	response, err := r.client(1).Post(at("https", host, port, "/"), "", io.LimitReader(zeros{}, half))
	check(t, err)
	n, err := io.Copy(io.Discard, response.Body)
	close(done)
	most := <-peak
	if t.Logf("the heap peaked at %d KiB", most>>10); n != half || err != nil || most > 32<<20 {
		t.Errorf("%d bytes came back, %v", n, err)
	}
}
