package service

import "net"

// maxQueuedReplies bounds the proxy's own replies that wait for their position.
const maxQueuedReplies = 1024

// ReplyQueue keeps the proxy's own replies in order among a server's. For a request that it
// answers itself, the proxy sends the server a harmless substitute, and replaces the reply to
// that. One goroutine counts the requests, and another the replies.
type ReplyQueue struct {
	queued chan queuedReply
	closed chan struct{}

	requests, replies uint64
	next              queuedReply
}

type queuedReply struct {
	// position counts from 1.
	position uint64
	line     string
}

// NewReplyQueue returns an empty queue.
func NewReplyQueue() *ReplyQueue {
	return &ReplyQueue{queued: make(chan queuedReply, maxQueuedReplies), closed: make(chan struct{})}
}

// CountRequest counts a request whose reply is passed on unchanged.
func (q *ReplyQueue) CountRequest() { q.requests++ }

// Substitute sends a substitute request through the pipe, and queues line to replace its reply.
func (q *ReplyQueue) Substitute(p Pipe, request, line string) error {
	q.requests++
	// A full queue drains only if the server has received the earlier requests.
	if len(q.queued) == cap(q.queued) {
		if err := p.Out.Flush(); err != nil {
			return err
		}
	}
	select {
	case q.queued <- queuedReply{q.requests, line}:
		p.WriteLine([]byte(request))
		return nil
	case <-q.closed:
		return net.ErrClosed
	}
}

// CountReply counts a reply, and returns the line that replaces it, if there is one.
func (q *ReplyQueue) CountReply() (line string, replaced bool) {
	if q.replies++; q.next.position < q.replies {
		select {
		case q.next = <-q.queued:
		default:
		}
	}
	return q.next.line, q.next.position == q.replies
}

// Close declares that no more replies will arrive.
func (q *ReplyQueue) Close() { close(q.closed) }
