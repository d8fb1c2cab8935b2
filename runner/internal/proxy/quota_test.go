package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestConnectionsAtOnce(t *testing.T) {
	port := serveRaw(t, echo)
	r := newRig(t, port, rule("echo", "localhost", tcp)+"quota { connections = 2 }")
	works := func(conn net.Conn) bool {
		fmt.Fprint(conn, "x")
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}
	first, second := r.connect("localhost", port), r.connect("localhost", port)
	if !works(first) || !works(second) || works(r.connect("localhost", port)) {
		t.Error("two connections must work, and a third not")
	}
	r.expect("open connections reached quota.connections = 2 (net.sbx:")
	first.Close()
	if !eventually(func() bool { return works(r.connect("localhost", port)) }) {
		t.Error("a closed connection did not make room")
	}
}

func TestUploadIsOneBudgetForAllConnections(t *testing.T) {
	var received atomic.Int64
	port := serveRaw(t, func(conn *net.TCPConn) {
		n, _ := io.Copy(io.Discard, conn)
		received.Add(n)
	})
	r := newRig(t, port, rule("sink", "localhost", tcp)+`quota { upload = "1MB" }`)
	send := func(size int64) {
		conn := r.connect("localhost", port)
		_, _ = io.CopyN(conn, zeros{}, size)
		_ = conn.CloseWrite()
		_, _ = io.ReadAll(conn)
	}
	send(600_000)
	send(400_000)
	if received.Load() != 1_000_000 || r.count("reached") > 0 {
		t.Errorf("within the budget, %d bytes arrived", received.Load())
	}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { send(500_000) })
	}
	all.Wait()
	if received.Load() != 1_000_000 || r.count("reached upload") != 1 {
		t.Errorf("past the budget, %d bytes arrived, with %d reports", received.Load(), r.count("reached upload"))
	}
}

func TestBudgetsHoldForRequests(t *testing.T) {
	eachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		var received atomic.Int64
		port := serve(t, public, wire, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			if received.Add(n); r.Method == http.MethodGet {
				_, _ = io.CopyN(w, zeros{}, 600_000)
			}
		})
		body, url := rule("api", host, `methods = ["GET", "PUT"]`), at(scheme, host, port, "/")
		r := newRig(t, port, body+`quota { download = "1MB" }`)
		holds(t, fetch(r.client(version), "GET", url, nil), "200")
		holds(t, fetch(r.client(version), "GET", url, nil), "error:")
		r.expect("reached download")

		r = newRig(t, port, body+`quota { upload = "1MB" }`)
		holds(t, fetch(r.client(version), "PUT", url, io.LimitReader(zeros{}, 600_000)), "200")
		holds(t, fetch(r.client(version), "PUT", url, io.LimitReader(zeros{}, 600_000)), "502", `upload reached quota.upload = "1MB"`)
		if r.expect("reached upload"); received.Load() > 1_000_000 {
			t.Errorf("%d bytes arrived", received.Load())
		}
	})
}

func TestConnectTimeout(t *testing.T) {
	port := serveRaw(t, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	r := newRig(t, port, rule("mute", "localhost", `methods = ["GET"]`)+`quota { connect_timeout = "400ms" }`)
	holds(t, fetch(r.client(1), "GET", at("https", "localhost", port, "/"), nil), "504", `no answer within quota.connect_timeout = "400ms"`)
}
