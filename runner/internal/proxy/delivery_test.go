package proxy_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// stall is longer than a connection without an upload gets to finish.
const stall = netio.FlushTimeout + 200*time.Millisecond

// fill writes a text again and again until the buffers up to the server are full, and returns how
// many bytes that took.
func fill(conn net.Conn, text string) (total int64) {
	for block := []byte(strings.Repeat(text, 1<<16/len(text))); ; {
		_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		n, err := conn.Write(block)
		if total += int64(n); err != nil {
			return total
		}
	}
}

type received struct {
	size int64
	err  error
}

// lateReader is a server that reads nothing until start is closed.
type lateReader struct {
	start chan struct{}
	got   chan received
}

func newLateReader() lateReader { return lateReader{make(chan struct{}), make(chan received, 1)} }

func (l lateReader) read(from io.Reader) {
	<-l.start
	n, err := io.Copy(io.Discard, from)
	l.got <- received{n, err}
}

// expect ends the run while the server is stalled, and checks that size bytes still arrive.
func (l lateReader) expect(r *proxylab.Fixture, size int64) {
	r.T.Helper()
	time.AfterFunc(stall, func() { close(l.start) })
	r.Drain(context.Background())
	r.Close()
	select {
	case got := <-l.got:
		if got.size != size || got.err != nil || r.Count("failed") > 0 {
			r.T.Errorf("%d of %d bytes arrived, with %v\n%s", got.size, size, got.err, r.Events())
		}
	case <-time.After(proxylab.Timeout):
		r.T.Errorf("the server got no request\n%s", r.Events())
	}
}

func TestUploadOutlivesItsClient(t *testing.T) {
	t.Parallel()
	for name, talks := range map[string]bool{"to_a_silent_server": false, "to_a_server_that_reports_progress": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newLateReader()
			port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
				if <-server.start; talks {
					fmt.Fprint(conn, "reading")
					time.Sleep(50 * time.Millisecond)
				}
				server.read(conn)
			})
			r := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP))
			conn := r.Connect("localhost", port)
			size := fill(conn, "x")
			conn.Close()
			server.expect(r, size)
		})
	}
	t.Run("to_a_service", func(t *testing.T) {
		t.Parallel()
		const command = "*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n"
		server := newLateReader()
		r := proxylab.ServiceCase{Protocol: policy.Redis, Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
			<-server.start
			fmt.Fprint(conn, ":1\r\n")
			server.read(conn)
		})}.Start(t)
		conn := r.Open()
		_, err := io.WriteString(conn, strings.Repeat(command, 50_000))
		lab.Check(t, err)
		conn.Close()
		server.expect(r.Fixture, int64(50_000*len(command)))
	})
}

func TestRequestOutlivesItsClient(t *testing.T) {
	t.Parallel()
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		t.Parallel()
		// This much fits into the windows of HTTP/2 on the way, and not into the server's alone.
		const size = 1_500_000
		server, arrived, wrote := newLateReader(), make(chan struct{}), make(chan struct{})
		port := proxylab.Serve(t, proxylab.Public, wire, func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			server.read(r.Body)
		})
		r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["PUT"]`))
		var conn net.Conn
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn },
			WroteRequest: func(httptrace.WroteRequestInfo) {
				<-arrived
				// Unlike a close, this lets no frame of HTTP/2 reset the connection before the run ends.
				time.AfterFunc(50*time.Millisecond, func() { netio.CloseWrite(netio.Socket(conn)); close(wrote) })
			},
		})
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, proxylab.URL(scheme, proxylab.Host, port, "/"), strings.NewReader(strings.Repeat("x", size)))
		lab.Check(t, err)
		client := r.Client(version)
		go client.Do(request) //nolint:errcheck // the client does not wait for the response
		<-wrote
		server.expect(r, size)
	})
}

func TestUnfinishedUploadIsResetAndReported(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(r *proxylab.Fixture, client, server *net.TCPConn){
		"time_runs_out": func(r *proxylab.Fixture, client, _ *net.TCPConn) {
			client.Close()
			ctx, cancel := context.WithTimeout(context.Background(), stall)
			defer cancel()
			r.Drain(ctx)
		},
		// The proxy's second write consumes the reset, so its read sees a clean end.
		"a_reply_resets_the_closed_client": func(_ *proxylab.Fixture, client, server *net.TCPConn) {
			client.Close()
			for range 3 {
				fmt.Fprint(server, "reply")
				time.Sleep(50 * time.Millisecond)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, accepted := newLateReader(), make(chan *net.TCPConn, 1)
			port := proxylab.ServeTCP(t, func(conn *net.TCPConn) { accepted <- conn; server.read(conn) })
			r := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP))
			conn := r.Connect("localhost", port)
			fill(conn, "x")
			if end(r, conn, <-accepted); name == "time_runs_out" {
				r.Close()
			}
			time.AfterFunc(netio.FlushTimeout/2, func() { close(server.start) })
			r.Drain(context.Background())
			if got := <-server.got; !errors.Is(got.err, syscall.ECONNRESET) {
				t.Errorf("the server read %d bytes, and then %v", got.size, got.err)
			}
			r.Expect("the rest could not be delivered")
		})
	}
}

func TestConnectionThatTheServerClosedGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) { fmt.Fprint(conn, "bye") })
	r := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP)+"quota { connections = 2 }")
	for i := range 6 {
		// The connection stays open until the test ends.
		if got, err := io.ReadAll(r.Connect("localhost", port)); string(got) != "bye" || err != nil {
			t.Fatalf("connection %d got %q, %v\n%s", i, got, err, r.Events())
		}
	}
}

func TestConnectionThatAwaitsItsAnswerKeepsItsSlot(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) { <-answer; fmt.Fprint(conn, "late") })
	r := proxylab.Start(t, port, proxylab.Rule("raw", "localhost", proxylab.TCP)+"quota { connections = 1 }")
	first := r.Connect("localhost", port)
	lab.Check(t, first.CloseWrite())
	r.Connect("localhost", port)
	r.Expect("open connections reached")
	close(answer)
	if got, err := io.ReadAll(first); string(got) != "late" {
		t.Errorf("got %q, %v", got, err)
	}
}

// exactReader takes no more from its socket than the TLS layer needs, as OpenSSL does.
type exactReader struct{ net.Conn }

func (e exactReader) Read(p []byte) (int, error) { return e.Conn.Read(p[:1]) }

func TestTLS13ClientThatOnlySendsLosesNothing(t *testing.T) {
	t.Parallel()
	const size = 500_000
	server := newLateReader()
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(_ http.ResponseWriter, r *http.Request) { server.read(r.Body) })
	r := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["PUT"]`))
	conn, config := r.Connect(proxylab.Host, port), r.TLSConfig(proxylab.Host)
	config.MinVersion, config.ClientSessionCache = tls.VersionTLS13, tls.NewLRUClientSessionCache(1)
	_, err := fmt.Fprintf(tls.Client(exactReader{conn}, config), "PUT / HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", proxylab.Host, size, strings.Repeat("x", size))
	lab.Check(t, err)
	if state, _ := netio.StateOf(conn); state.Unread > 0 {
		t.Errorf("%d bytes are unread, so closing resets the connection", state.Unread)
	}
	conn.Close()
	server.expect(r, size)
}

// pipelines holds, for each service, a client's opening and one request, and a server's greeting
// and one reply.
var pipelines = map[policy.Protocol]struct{ opening, request, greeting, reply string }{
	policy.Redis: {"", "*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n", "", ":1\r\n"},
	policy.NATS:  {"CONNECT {}\r\n", "PUB jobs 2\r\nhi\r\n", "INFO {\"max_payload\":1024}\r\n", "+OK\r\n"},
	policy.Postgres: {
		proxylab.PostgresStartup, "Q\x00\x00\x00\x0dselect 1\x00", "R\x00\x00\x00\x08\x00\x00\x00\x00Z\x00\x00\x00\x05I", "Z\x00\x00\x00\x05I",
	},
}

func TestPipelineIsDeliveredOrResetAndReported(t *testing.T) {
	t.Parallel()
	for protocol, p := range pipelines {
		// A reply that the client leaves unread makes its kernel drop what it has not sent.
		for _, ending := range []string{"reply_unread", "exits_at_once", "half_closes"} {
			t.Run(string(protocol)+"_"+ending, func(t *testing.T) {
				t.Parallel()
				start, got := make(chan struct{}), make(chan received, 1)
				c := proxylab.ServiceCase{Protocol: protocol, Port: proxylab.ServeTCP(t, func(conn *net.TCPConn) {
					fmt.Fprint(conn, p.greeting, p.reply)
					<-start
					got <- replyToEachRead(conn, p.request, p.reply)
				})}
				if protocol == policy.Postgres {
					c.Capability = "database_write"
				}
				r := c.Start(t)
				conn, count := r.Open(), int64(20_000)
				if fmt.Fprint(conn, p.opening); ending == "reply_unread" {
					count = fill(conn, p.request) / int64(len(p.request))
				} else {
					fmt.Fprint(conn, strings.Repeat(p.request, int(count)))
				}
				if close(start); ending == "half_closes" {
					lab.Check(t, conn.CloseWrite())
					_, _ = io.Copy(io.Discard, conn)
				}
				// The proxy may reach the end of the connection before the run ends, or after.
				if conn.Close(); ending == "reply_unread" {
					proxylab.Eventually(func() bool { return len(got) > 0 })
				}
				r.Drain(context.Background())
				r.Close()
				server, warned := <-got, r.Count("the connection was reset") > 0
				if whole := server.size == count; !whole && (ending == "half_closes" || server.err == nil || !warned) || ending == "half_closes" && warned {
					t.Errorf("%d of %d requests arrived, with %v\n%s", server.size, count, server.err, r.Events())
				}
			})
		}
	}
}

// replyToEachRead counts requests until the connection ends or, as a real server does, until a
// reply fails.
func replyToEachRead(conn net.Conn, request, reply string) received {
	var all strings.Builder
	for {
		_, err := io.CopyN(&all, conn, 8<<10)
		if err == nil {
			_, err = io.WriteString(conn, reply)
		} else if errors.Is(err, io.EOF) {
			return received{size: int64(strings.Count(all.String(), request))}
		}
		if err != nil {
			return received{int64(strings.Count(all.String(), request)), err}
		}
	}
}
