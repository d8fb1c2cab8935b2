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
		// An HTTP/2 client that is still connected has cancelled the request on purpose.
		if !d.await(netio.FlushTimeout) && hasBody && (http1 || s.ctx.Err() != nil) {
			d.await(netio.HalfOpenTimeout)
		}
		d.cancel()
	})
	endUpload := func(bool) {}
	if hasBody {
		endUpload = s.conn.BeginUpload()
	}
	d.end = func() {
		stop()
		d.cancel()
		select {
		case <-d.sent:
			endUpload(true)
		default:
			endUpload(false)
		}
	}
	return d
}

// await reports whether the request was sent or cancelled in time.
func (d *delivery) await(limit time.Duration) bool {
	select {
	case <-d.sent:
	case <-d.ctx.Done():
	case <-time.After(limit):
		return false
	}
	return true
}
