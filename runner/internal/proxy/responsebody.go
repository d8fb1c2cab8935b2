package proxy

import (
	"net/http"
	"sync"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// responseBody passes a server's body on to the client, masked.
type responseBody struct {
	out http.ResponseWriter
	// holdTime is how long the mask may hold an ending back while the server is silent,
	// or zero for no limit. A server of streams may be waiting for the client's reply.
	holdTime time.Duration

	mu     sync.Mutex
	stream secrets.Stream
	timer  *time.Timer
	// due is when the timer is to act, or zero.
	due time.Time
}

// write reports whether the client took a piece.
func (b *responseBody) write(piece []byte, last bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	delivered := b.deliver(b.stream.Next(piece, last), !last)
	if b.due = (time.Time{}); b.holdTime > 0 && b.stream.Holding() {
		if b.due = time.Now().Add(b.holdTime); b.timer == nil {
			b.timer = time.AfterFunc(b.holdTime, b.release)
		} else {
			b.timer.Reset(b.holdTime)
		}
	}
	return delivered
}

func (b *responseBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	// The timer may have fired while a write waited for a slow client.
	if !b.due.IsZero() && !time.Now().Before(b.due) {
		b.deliver(b.stream.Next(nil, true), true) // the next write meets any failure
	}
}

func (b *responseBody) deliver(text []byte, flush bool) bool {
	if len(text) == 0 {
		return true
	}
	_, err := b.out.Write(text)
	return err == nil && (!flush || http.NewResponseController(b.out).Flush() == nil)
}

// end makes sure that nothing more is written.
func (b *responseBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.due = (time.Time{}); b.timer != nil {
		b.timer.Stop()
	}
}
