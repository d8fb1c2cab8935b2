package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestConnectionsAtOnce(t *testing.T) {
	port := proxylab.ServeTCP(t, echo)
	r := proxylab.Start(t, port, proxylab.Rule("echo", "localhost", proxylab.TCP)+"quota { connections = 2 }")
	works := func(conn net.Conn) bool {
		fmt.Fprint(conn, "x")
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}
	first, second := r.Connect("localhost", port), r.Connect("localhost", port)
	if !works(first) || !works(second) || works(r.Connect("localhost", port)) {
		t.Error("two connections must work, and a third not")
	}
	r.Expect("open connections reached quota.connections = 2 (net.sbx:")
	first.Close()
	if !proxylab.Eventually(func() bool { return works(r.Connect("localhost", port)) }) {
		t.Error("a closed connection did not free its slot")
	}
}

func TestUploadIsOneBudgetForAllConnections(t *testing.T) {
	var received atomic.Int64
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		n, _ := io.Copy(io.Discard, conn)
		received.Add(n)
	})
	r := proxylab.Start(t, port, proxylab.Rule("sink", "localhost", proxylab.TCP)+`quota { upload = "1MB" }`)
	send := func(size int64) {
		conn := r.Connect("localhost", port)
		_, _ = io.CopyN(conn, proxylab.Zeros{}, size)
		_ = conn.CloseWrite()
		_, _ = io.ReadAll(conn)
	}
	send(600_000)
	send(400_000)
	if received.Load() != 1_000_000 || r.Count("reached") > 0 {
		t.Errorf("within the budget, %d bytes arrived", received.Load())
	}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { send(500_000) })
	}
	all.Wait()
	if received.Load() != 1_000_000 || r.Count("reached upload") != 1 {
		t.Errorf("past the budget, %d bytes arrived, with %d reports", received.Load(), r.Count("reached upload"))
	}
}

func TestBudgetsApplyToRequests(t *testing.T) {
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		var received atomic.Int64
		port := proxylab.Serve(t, proxylab.Public, wire, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			if received.Add(n); r.Method == http.MethodGet {
				_, _ = io.CopyN(w, proxylab.Zeros{}, 600_000)
			}
		})
		body, url := proxylab.Rule("api", proxylab.Host, `methods = ["GET", "PUT"]`), proxylab.URL(scheme, proxylab.Host, port, "/")
		r := proxylab.Start(t, port, body+`quota { download = "1MB" }`)
		proxylab.Contains(t, proxylab.Fetch(r.Client(version), "GET", url, nil), "200")
		proxylab.Contains(t, proxylab.Fetch(r.Client(version), "GET", url, nil), "error:")
		r.Expect("reached download")

		r = proxylab.Start(t, port, body+`quota { upload = "1MB" }`)
		proxylab.Contains(t, proxylab.Fetch(r.Client(version), "PUT", url, io.LimitReader(proxylab.Zeros{}, 600_000)), "200")
		proxylab.Contains(t, proxylab.Fetch(r.Client(version), "PUT", url, io.LimitReader(proxylab.Zeros{}, 600_000)), "502", `upload reached quota.upload = "1MB"`)
		if r.Expect("reached upload"); received.Load() > 1_000_000 {
			t.Errorf("%d bytes arrived", received.Load())
		}
	})
}

func TestConnectTimeout(t *testing.T) {
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	r := proxylab.Start(t, port, proxylab.Rule("mute", "localhost", `methods = ["GET"]`)+`quota { connect_timeout = "400ms" }`)
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("https", "localhost", port, "/"), nil), "504", `no answer within quota.connect_timeout = "400ms"`)
}

func TestLookupsCountAsUpload(t *testing.T) {
	r := proxylab.Start(t, 9, proxylab.Rule("any", "*.example.com", `protocol = "tcp"`)+"quota {\nupload = \"1KB\"\n}")
	for i := range 100 {
		_, _ = io.ReadAll(r.Connect(fmt.Sprintf("%060d.example.com", i), 9))
	}
	if n := r.Count("lookup "); n*60 > 1000 {
		t.Errorf("%d bytes left in lookups under upload = 1KB", n*60)
	}
}
