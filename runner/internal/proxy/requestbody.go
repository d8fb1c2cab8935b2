package proxy

import (
	"errors"
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

// lingerTime is how long the rest of an unwanted body is taken. Closing on unread
// data sends a reset, which would cost the client the answer.
const lingerTime = 500 * time.Millisecond

// refusalDelay is how long a refusal waits at most for a body that keeps coming.
const refusalDelay = 5 * time.Second

// requestBody is the client's body, which the server may answer before it ends.
type requestBody struct {
	out     http.ResponseWriter
	request *http.Request
	begun   atomic.Bool
	ended   atomic.Bool
	closed  atomic.Bool
	// broken returns the request up.
	broken func()
	// early says that an HTTP/1 answer began while the body was still coming.
	early bool
}

func newRequestBody(out http.ResponseWriter, r *http.Request, broken func()) *requestBody {
	b := &requestBody{out: out, request: r, broken: broken}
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
	b.begun.Store(true)
	n, err := b.request.Body.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	} else if err != nil && !b.closed.Load() {
		b.broken()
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

// beforeAnswer returns up the connection if the next request's start may never be found.
func (b *requestBody) beforeAnswer() {
	if b.early = b.request.ProtoMajor == 1 && !b.ended.Load(); b.early {
		b.out.Header().Set("Connection", "close")
	}
}

// beforeRefusal takes the body of an HTTP/2 request that no server has begun to get.
// An answer ahead of the body's end resets the stream, and curl then drops the answer.
func (b *requestBody) beforeRefusal() {
	more := b.request.ProtoMajor != 1 && !b.begun.Load() && !b.ended.Load()
	for began := time.Now(); more && time.Since(began) < refusalDelay; {
		more = b.discard(bufferSize)
	}
	b.beforeAnswer()
}

// discard reports whether so many bytes of the body came within lingerTime.
func (b *requestBody) discard(size int64) bool {
	_ = http.NewResponseController(b.out).SetReadDeadline(time.Now().Add(lingerTime)) // the read meets any failure
	_, err := io.CopyN(io.Discard, b.request.Body, size)
	return err == nil
}

// afterAnswer ends the reading of the body, which must not outlast the handler.
func (b *requestBody) afterAnswer() {
	if b.request.ProtoMajor != 1 || b.ended.Load() {
		return
	}
	if b.early {
		_ = http.NewResponseController(b.out).Flush() // the connection is closed next
	}
	b.discard(math.MaxInt64)
	b.request.Body.Close()
}
