package proxy_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func TestTCPKeepsBytesAndHalfClose(t *testing.T) {
	port := proxylab.ServeTCP(t, echo)
	r := proxylab.Start(t, port, proxylab.Rule("echo", "localhost", proxylab.TCP))
	conn, sent := r.Connect("localhost", port), make([]byte, 8<<20)
	rand.Read(sent)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back, %v", len(got), err)
	}
	if up, down := r.Traffic(); up != 8<<20 || down != 8<<20 {
		t.Errorf("counted %d up and %d down", up, down)
	}
}

func TestResetIsPassedOn(t *testing.T) {
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		netio.Reset(conn)
	})
	conn := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP)).Connect("localhost", port)
	fmt.Fprint(conn, "x")
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestCloseDeliversPendingData(t *testing.T) {
	received := make(chan string, 1)
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		text, _ := io.ReadAll(conn)
		received <- string(text)
	})
	r := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP))
	conn := r.Connect("localhost", port)
	fmt.Fprint(conn, "goodbye")
	conn.Close()
	r.Close()
	proxylab.Contains(t, <-received, "goodbye")
}

func TestHalfARequestCostsOneConnection(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		proxylab.Hello(w, r)
	})
	r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["GET", "PUT"]`)+`quota { connect_timeout = "500ms" }`)
	const head = "PUT / HTTP/1.1\r\nHost: api.example.com\r\n"
	greeting := string(proxylab.ClientHello(t, proxylab.Host))
	var stuck []net.Conn
	for _, half := range []string{"", "GE", head, greeting[:100], greeting, head + "Transfer-Encoding: chunked\r\n\r\nzz\r\n"} {
		stuck = append(stuck, r.Connect(proxylab.Host, port))
		fmt.Fprint(stuck[len(stuck)-1], half)
	}
	short := r.Connect(proxylab.Host, port)
	fmt.Fprint(short, head, "Content-Length: 10\r\n\r\nhalf")
	lab.Check(t, short.CloseWrite())
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", proxylab.Host, port, "/"), nil, "Connection", "close"), "200")
	for i, conn := range append(stuck, short) {
		if _, err := io.ReadAll(conn); os.IsTimeout(err) {
			t.Errorf("connection %d was kept", i)
		}
	}
	if !proxylab.Eventually(func() bool { return r.TakenSlots() == 0 }) {
		t.Errorf("%d slots are still taken", r.TakenSlots())
	}
}

func TestCloseLeaksNothing(t *testing.T) {
	proxylab.SetUpNetwork(t)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		lab.Check(t, err)
		return len(entries)
	}
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(w, proxylab.Zeros{}, 1<<20)
		<-r.Context().Done()
	})
	fds, goroutines := descriptors(), runtime.NumGoroutine()
	r := proxylab.Start(t, port, proxylab.Rule("tunnel", "a.example.com")+proxylab.Rule("read", "b.example.com", `methods = ["GET"]`))
	ctx, hangUp := context.WithCancel(context.Background())
	for _, host := range []string{"a.example.com", "b.example.com"} {
		for version := 1; version <= 2; version++ {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, proxylab.URL("https", host, port, "/"), nil)
			lab.Check(t, err)
			response, err := r.Client(version).Do(request)
			lab.Check(t, err)
			_, err = io.CopyN(io.Discard, response.Body, 1<<19)
			lab.Check(t, err)
		}
	}
	r.Close()
	r.Listener.Close()
	hangUp()
	if !proxylab.Eventually(func() bool { return descriptors() <= fds && runtime.NumGoroutine() <= goroutines }) {
		stacks := make([]byte, 1<<16)
		t.Errorf("%d descriptors became %d, and these run:\n%s", fds, descriptors(), stacks[:runtime.Stack(stacks, true)])
	}
}
