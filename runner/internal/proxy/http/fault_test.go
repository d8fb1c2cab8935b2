package http_test

import (
	"bufio"
	"bytes"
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

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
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
		netio.Reset(conn)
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
	port := proxylab.ServeTCP(t, misbehave)
	r := proxylab.Start(t, port, proxylab.Rule("api", "localhost")+proxylab.SecretBlock+"quota { connections = 2 }")
	client := r.Client(1)
	get := func(path string) string {
		return proxylab.Fetch(client, "GET", proxylab.URL("http", "localhost", port, path), nil, "X-Key", r.Env["KEY"])
	}
	for path, want := range map[string]string{
		"/reset": "502", "/garbage": "502", "/endless-header": "502", "/endless-interim": "502", "/switch": "502", "/status": "502",
		"/cut": "error:", "/bad-trailer": "error:",
	} {
		got := get(path)
		if proxylab.Contains(t, got, want); strings.Contains(got, proxylab.Token[4:12]) {
			t.Errorf("%s shows the secret: %s", path, got)
		}
		r.Expect("failed GET " + proxylab.URL("http", "localhost", port, path))
		proxylab.Contains(t, get("/"), "200 ok")
	}
	// A client that gives up on a server gets its slot back.
	client.CloseIdleConnections()
	for range 4 {
		client.Timeout = 30 * time.Millisecond
		proxylab.Contains(t, get("/hang"), "error:")
	}
	client.Timeout = 0
	proxylab.Contains(t, get("/"), "200 ok")
	if log.SetOutput(os.Stderr); logged.Len() > 0 {
		t.Errorf("logged: %s", &logged)
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	const half = 128 << 20
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.CopyN(w, proxylab.Zeros{}, n)
	})
	r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host)+proxylab.SecretBlock)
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
	response, err := r.Client(1).Post(proxylab.URL("https", proxylab.Host, port, "/"), "", io.LimitReader(proxylab.Zeros{}, half))
	lab.Check(t, err)
	n, err := io.Copy(io.Discard, response.Body)
	close(done)
	most := <-peak
	if t.Logf("the heap peaked at %d KiB", most>>10); n != half || err != nil || most > 32<<20 {
		t.Errorf("%d bytes came back, %v", n, err)
	}
}
