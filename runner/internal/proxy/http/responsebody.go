package http

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// responseBody writes a server's response body to the client, with secrets masked.
type responseBody struct {
	out http.ResponseWriter
	// holdTime is how long the mask may hold back the last bytes while the server is idle, or
	// zero for no limit. A streaming server may be waiting for the client to react to them.
	holdTime time.Duration
	// window is nil if the client gets the whole body.
	window *window

	mu     sync.Mutex
	stream secrets.Stream
	timer  *time.Timer
	// due is when the held bytes must be released, or zero if none are waiting.
	due time.Time
	// encoder is set for the text format of gRPC-Web.
	encoder *base64Encoder
}

// copy forwards content to its end. more says that the response goes on after that.
func (b *responseBody) copy(content io.Reader, more bool) error {
	buffer := netio.GetBuffer()
	defer netio.PutBuffer(buffer)
	for last := false; !last; {
		n, readErr := content.Read(buffer[:])
		last = errors.Is(readErr, io.EOF)
		if !b.write(buffer[:n], last, more || !last) {
			return netio.ErrReceiverGone
		}
		if readErr != nil && !last {
			return readErr
		}
	}
	return nil
}

// write masks and writes a piece, and reports whether the client accepted it.
func (b *responseBody) write(piece []byte, last, flush bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	delivered := b.deliver(b.stream.Next(piece, last), flush)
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
		b.deliver(b.stream.Next(nil, true), true) // the next write reports any failure
	}
}

func (b *responseBody) deliver(text []byte, flush bool) bool {
	if b.window != nil {
		text = b.window.cut(text)
	}
	if b.encoder != nil {
		text = b.encoder.encode(text)
	}
	if len(text) == 0 {
		return true
	}
	_, err := b.out.Write(text)
	return err == nil && (!flush || http.NewResponseController(b.out).Flush() == nil)
}

// encodeNext has the next size bytes written as one base64 text.
func (b *responseBody) encodeNext(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.encoder = &base64Encoder{left: size}
}

// stop ensures that the timer writes nothing more.
func (b *responseBody) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.due = (time.Time{}); b.timer != nil {
		b.timer.Stop()
	}
}
