package foreground

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"
)

// writePatience is how long a message holds up its sender while standard error does not take it.
const writePatience = 250 * time.Millisecond

var messages = &messageQueue{to: os.Stderr}

// Stderr takes sbxc's own messages for standard error. A write waits only briefly for the reader, so that
// a full pipe cannot keep a run from ending. [Signals.Finish] waits for the rest.
var Stderr io.Writer = messages

// messageQueue writes messages in order. The runner's limit on events bounds its length.
type messageQueue struct {
	to io.Writer

	mu sync.Mutex
	// written is closed once the latest message has been written. It is nil before the first.
	written chan struct{}
	// pending counts the messages that are not written yet, and deadline is when senders stop waiting for them.
	pending  int
	deadline time.Time
}

func (q *messageQueue) Write(p []byte) (int, error) {
	message, written := bytes.Clone(p), make(chan struct{})
	q.mu.Lock()
	if q.pending++; q.pending == 1 {
		q.deadline = time.Now().Add(writePatience)
	}
	previous, deadline := q.written, q.deadline
	q.written = written
	q.mu.Unlock()
	go func() {
		if previous != nil {
			<-previous
		}
		// There is nowhere to report a failure.
		_, _ = q.to.Write(message)
		q.mu.Lock()
		q.pending--
		q.mu.Unlock()
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(time.Until(deadline)):
	}
	return len(p), nil
}

// flush waits for the messages that have been sent so far.
func (q *messageQueue) flush() {
	q.mu.Lock()
	written := q.written
	q.mu.Unlock()
	if written != nil {
		<-written
	}
}
