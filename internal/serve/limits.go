//go:build linux

package serve

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// The limits that docs/serve.md states.
const (
	maxHeader     = 64 << 10
	maxUpload     = 1 << 30
	maxListed     = 100_000
	maxIdle       = 1024
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// stallTimeout is how long one read of a body or one write of a response may wait for the client.
	stallTimeout = time.Minute
	// listTimeout is how long a listing waits for the other replicas.
	listTimeout = 5 * time.Second
	// endedTimeout is how long a request may outlast its sandbox.
	endedTimeout = 3 * time.Second
)

// response gives up on a client that stalls, and remembers the status.
type response struct {
	http.ResponseWriter
	control *http.ResponseController
	status  int

	mu sync.Mutex
	// final is set once the deadlines no longer move.
	final bool
}

// setDeadline fails only on a closed connection, where the next operation fails too.
func (r *response) setDeadline(set func(time.Time) error, deadline time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.final {
		_ = set(deadline)
	}
}

// withDeadline runs one read or write. The deadline is lifted afterwards, since a stream may be quiet for long.
func (r *response) withDeadline(set func(time.Time) error, operation func() (int, error)) (int, error) {
	r.setDeadline(set, time.Now().Add(stallTimeout))
	defer r.setDeadline(set, time.Time{})
	return operation()
}

// endWithin sets the last deadlines of the request. Only its first call has an effect.
func (r *response) endWithin(patience time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.final {
		r.final = true
		_ = r.control.SetReadDeadline(time.Now().Add(patience))
		_ = r.control.SetWriteDeadline(time.Now().Add(patience))
	}
}

func (r *response) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(data []byte) (int, error) {
	return r.withDeadline(r.control.SetWriteDeadline, func() (int, error) { return r.ResponseWriter.Write(data) })
}

// FlushError and Unwrap are what [http.ResponseController] calls.
func (r *response) FlushError() error {
	_, err := r.withDeadline(r.control.SetWriteDeadline, func() (int, error) { return 0, r.control.Flush() })
	return err
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// requestBody gives up on a client that stops sending.
type requestBody struct {
	io.ReadCloser
	of *response
}

func (b requestBody) Read(data []byte) (int, error) {
	return b.of.withDeadline(b.of.control.SetReadDeadline, func() (int, error) { return b.ReadCloser.Read(data) })
}
