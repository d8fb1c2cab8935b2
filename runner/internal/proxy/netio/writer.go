package netio

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// ResetWatch notices a reset that a write has consumed. The kernel reports a reset only once, so
// the socket's reader then sees a clean end, though the peer had more to send.
type ResetWatch struct {
	mu    sync.Mutex
	reset bool
}

// Write runs a write to the socket.
func (w *ResetWatch) Write(write func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := write()
	// A reset that follows the peer's FIN is EPIPE.
	w.reset = w.reset || errors.Is(err, syscall.ECONNRESET)
	return err
}

// WasReset reports whether the EOF that was just read from conn was in fact a reset.
func (w *ResetWatch) WasReset(conn net.Conn) bool {
	// A write may block, and so keep the lock, only until the connection has ended.
	if state, _ := StateOf(conn); !state.Ended {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reset
}

// LenientWriter writes to a workload that may have exited with an upload under way. Until
// Uploaded is set it discards what it cannot write, so that the server's replies are still read.
type LenientWriter struct {
	To       net.Conn
	Uploaded atomic.Bool
	// Failed is set once a write has failed.
	Failed atomic.Bool

	watch ResetWatch
}

func (w *LenientWriter) Write(p []byte) (int, error) {
	write := func() error { _, err := w.To.Write(p); return err }
	if !w.Failed.Load() && w.watch.Write(write) != nil {
		w.Failed.Store(true)
	}
	if w.Failed.Load() && w.Uploaded.Load() {
		return 0, ErrReceiverGone
	}
	return len(p), nil
}

// WasReset is [ResetWatch.WasReset].
func (w *LenientWriter) WasReset() bool { return w.watch.WasReset(w.To) }
