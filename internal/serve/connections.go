//go:build linux

package serve

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
)

// connections bounds the connections on which no accepted request is open, so that a flood of them cannot use up the
// server's descriptors. Each counts for the tenant that used it last, or for the empty name. Beyond maxIdle, that
// tenant's oldest is closed.
type connections struct {
	mu   sync.Mutex
	open map[net.Conn]*connection
	idle map[string]*list.List
}

type connection struct {
	net.Conn
	requests int
	// place is its element of queue, or nil while a request is open.
	queue *list.List
	place *list.Element
}

type connectionKey struct{}

func newConnections() *connections {
	return &connections{open: map[net.Conn]*connection{}, idle: map[string]*list.List{}}
}

// accept is an [http.Server.ConnContext].
func (all *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	all.mu.Lock()
	defer all.mu.Unlock()
	c := &connection{Conn: conn}
	all.open[conn] = c
	all.enqueue(c, "")
	return context.WithValue(ctx, connectionKey{}, c)
}

// changed is an [http.Server.ConnState].
func (all *connections) changed(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.open[conn]; c != nil {
		c.dequeue()
		delete(all.open, conn)
	}
}

// hold keeps a request's connection open until release is called.
func (all *connections) hold(ctx context.Context, tenant string) (release func()) {
	c := ctx.Value(connectionKey{}).(*connection)
	all.mu.Lock()
	defer all.mu.Unlock()
	c.requests++
	c.dequeue()
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if c.requests--; c.requests == 0 && all.open[c.Conn] != nil {
			all.enqueue(c, tenant)
		}
	}
}

func (all *connections) enqueue(c *connection, tenant string) {
	if all.idle[tenant] == nil {
		all.idle[tenant] = list.New()
	}
	c.queue = all.idle[tenant]
	c.place = c.queue.PushBack(c)
	if c.queue.Len() > maxIdle {
		oldest := c.queue.Front().Value.(*connection)
		oldest.dequeue()
		// Closing a TLS connection writes to it, which can block.
		go oldest.Close()
	}
}

func (c *connection) dequeue() {
	if c.place != nil {
		c.queue.Remove(c.place)
		c.place = nil
	}
}
