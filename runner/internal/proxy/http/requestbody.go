package http

import (
	"errors"
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// lingerTime is how long the rest of an unwanted body is read and discarded. Closing a socket
// with unread data sends a reset, and the client would lose the response.
const lingerTime = 500 * time.Millisecond

// maxRefusalDelay is the longest that a refusal waits for a body that is still arriving.
const maxRefusalDelay = 5 * time.Second

// requestBody is the client's request body. The server may respond before it has ended.
type requestBody struct {
	out     http.ResponseWriter
	request *http.Request
	started atomic.Bool
	ended   atomic.Bool
	closed  atomic.Bool
	// abort cancels the request when its body cannot be read.
	abort func()
	// early is set if an HTTP/1 response began while the body was still arriving.
	early bool
}

func newRequestBody(out http.ResponseWriter, r *http.Request, abort func()) *requestBody {
	b := &requestBody{out: out, request: r, abort: abort}
	if b.ended.Store(r.ContentLength == 0); r.ContentLength != 0 {
		_ = http.NewResponseController(out).EnableFullDuplex() // HTTP/2 has it anyway
	}
	return b
}

func (b *requestBody) Read(p []byte) (int, error) {
	// The HTTP server may be reading the next request by now.
	if b.ended.Load() {
		return 0, io.EOF
	}
	b.started.Store(true)
	n, err := b.request.Body.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	} else if err != nil && !b.closed.Load() {
		b.abort()
	}
	return n, err
}

// Close interrupts a read over HTTP/2, whose transport waits for that to return.
func (b *requestBody) Close() error {
	if b.request.ProtoMajor == 1 {
		return nil
	}
	b.closed.Store(true)
	return b.request.Body.Close()
}

// beforeResponse marks an HTTP/1 connection to be closed if the body has not ended, because
// the start of the next request may then never be found.
func (b *requestBody) beforeResponse() {
	if b.early = b.request.ProtoMajor == 1 && !b.ended.Load(); b.early {
		b.out.Header().Set("Connection", "close")
	}
}

// beforeRefusal discards the body of an HTTP/2 request that has not been forwarded. A response
// before the end of the body resets the stream, and curl then drops the response.
func (b *requestBody) beforeRefusal() {
	more := b.request.ProtoMajor != 1 && !b.started.Load() && !b.ended.Load()
	for began := time.Now(); more && time.Since(began) < maxRefusalDelay; {
		more = b.discard(netio.BufferSize)
	}
	b.beforeResponse()
}

// discard reads size bytes of the body, and reports whether they arrived within lingerTime.
func (b *requestBody) discard(size int64) bool {
	_ = http.NewResponseController(b.out).SetReadDeadline(time.Now().Add(lingerTime)) // the read reports any failure
	_, err := io.CopyN(io.Discard, b.request.Body, size)
	return err == nil
}

// afterResponse stops reading the body, which must not be read after the handler returns.
func (b *requestBody) afterResponse() {
	if b.request.ProtoMajor != 1 || b.ended.Load() {
		return
	}
	if b.early {
		_ = http.NewResponseController(b.out).Flush() // the connection is closed next
	}
	b.discard(math.MaxInt64)
	b.request.Body.Close()
}
