package http

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// delivery lets a request outlive its client until it has been sent. A client may write a
// whole request into its socket's buffer and exit.
type delivery struct {
	// ctx is the context of the outgoing request.
	ctx    context.Context
	cancel context.CancelFunc
	// sent is closed by markSent, once the whole request has been written to the server,
	// or its denial or failure has been recorded.
	sent     chan struct{}
	markSent func()
	// end must be called when the handler returns.
	end func()
}

func (s *session) newDelivery(r *http.Request) *delivery {
	d := &delivery{sent: make(chan struct{})}
	d.ctx, d.cancel = context.WithCancel(s.conn.Ctx)
	hasBody, http1 := r.ContentLength != 0, r.ProtoMajor == 1
	s.reportWriteErrors.Store(http1 && !hasBody)
	d.markSent = sync.OnceFunc(func() {
		s.reportWriteErrors.Store(http1)
		close(d.sent)
	})
	stop := context.AfterFunc(r.Context(), func() {
		defer d.cancel()
		if d.isSent() {
			return
		}
		// An HTTP/2 client that is still connected has cancelled the request on purpose.
		if !d.await(d.sent, netio.FlushTimeout) && hasBody && (http1 || s.ctx.Err() != nil) {
			d.await(d.sent, netio.HalfOpenTimeout)
		}
		// An HTTP/2 server that finds its client gone drops the frames that it has not read yet, so
		// the server gets a moment to respond.
		if hasBody && d.isSent() {
			d.await(nil, netio.FlushTimeout)
		}
	})
	endUpload := func(bool) {}
	if hasBody {
		endUpload = s.conn.BeginUpload()
	}
	d.end = func() {
		stop()
		d.cancel()
		endUpload(d.isSent())
	}
	return d
}

func (d *delivery) isSent() bool {
	select {
	case <-d.sent:
		return true
	default:
		return false
	}
}

// await reports whether an event came, or the request ended, in time.
func (d *delivery) await(event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
	case <-d.ctx.Done():
	case <-time.After(limit):
		return false
	}
	return true
}
