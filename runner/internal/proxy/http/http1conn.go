package http

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

const (
	maxInterimResponses = 16
	// sendWait is how long a request may take to finish sending after its response has been
	// read. If it takes longer, the connection is not reused.
	sendWait = 50 * time.Millisecond
)

// http1Conn is an HTTP/1.1 connection to a server. [http.Transport] is not used, because it
// logs whatever a server sends after the end of a response, and that may contain a secret.
type http1Conn struct {
	conn net.Conn
	// socket is conn itself, or the connection beneath its TLS.
	socket handler.ServerConn
	// uploadErr is [handler.Network.UploadErr].
	uploadErr func() error
	limit     io.LimitedReader
	in        *bufio.Reader
	out       *bufio.Writer
}

func newHTTP1Conn(conn net.Conn, socket handler.ServerConn, uploadErr func() error) *http1Conn {
	c := &http1Conn{conn: conn, socket: socket, uploadErr: uploadErr, limit: io.LimitedReader{R: conn}}
	c.in, c.out = bufio.NewReader(&c.limit), bufio.NewWriter(conn)
	return c
}

// reusable reports whether the server has neither sent anything nor closed the connection
// since its last response. Otherwise it closes the connection.
func (c *http1Conn) reusable() bool {
	idle := c.in.Buffered() == 0
	if socket, ok := c.socket.NetConn().(syscall.Conn); ok && idle {
		raw, err := socket.SyscallConn()
		if err != nil || raw.Control(func(fd uintptr) {
			_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			idle = errors.Is(err, unix.EAGAIN)
		}) != nil {
			idle = false
		}
	}
	if !idle {
		c.socket.Close()
	}
	return idle
}

// roundTrip sends a request and reads the response concurrently. It calls written once the
// whole request has left. Closing the response's body calls release, with nil if the connection
// cannot be reused. An error closes the connection.
func (c *http1Conn) roundTrip(request *http.Request, toProxy bool, written func(), release func(*http1Conn)) (*http.Response, error) {
	stop := context.AfterFunc(request.Context(), func() { c.socket.Close() })
	// A server that expects no body would parse this one as the next request.
	request.Close = request.Body != nil && policy.Method(request.Method).ReadOnly()
	sent := make(chan error, 1)
	send := func() {
		write := request.Write
		if toProxy {
			write = request.WriteProxy
		}
		err := write(c.out)
		if err == nil {
			err = c.out.Flush()
		}
		// After most write errors there is still a response to read. When the quota cut the
		// request short, the server would wait for the rest instead.
		if err != nil && c.uploadErr() != nil {
			c.socket.Close()
		}
		sent <- err
		// Cancelling the request closes the socket, which must have nothing left to send by then.
		if err == nil && (request.Body == nil || netio.AwaitSent(c.socket)) {
			written()
		}
	}
	if request.Body == nil {
		send()
	} else {
		go send()
	}
	response, err := c.readResponse(request)
	if err != nil {
		stop()
		c.socket.Close()
		return nil, cmp.Or(c.uploadErr(), err)
	}
	response.Body = &http1Body{conn: c, content: response.Body, ended: response.Body == http.NoBody, done: func(complete bool) {
		if stop() && complete && !request.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols && sentInTime(sent) {
			release(c)
			return
		}
		c.socket.Close()
		release(nil)
	}}
	return response, nil
}

func sentInTime(sent <-chan error) bool {
	select {
	case err := <-sent:
		return err == nil
	case <-time.After(sendWait):
		return false
	}
}

// readResponse skips interim responses, such as 100 Continue.
func (c *http1Conn) readResponse(request *http.Request) (*http.Response, error) {
	c.limit.N = maxHeaderBytes
	for range maxInterimResponses {
		response, err := http.ReadResponse(c.in, request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			c.limit.N = math.MaxInt64
			return response, err
		}
	}
	return nil, errors.New("too many 1xx responses")
}

// http1Body is a response body that releases its connection when it is closed, without reading
// the rest.
type http1Body struct {
	conn    *http1Conn
	content io.Reader
	ended   bool
	done    func(complete bool)
}

func (b *http1Body) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	b.ended = b.ended || errors.Is(err, io.EOF)
	return n, err
}

func (b *http1Body) Close() error {
	b.done(b.ended)
	return nil
}
