package control

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/internal/session/rpc"
)

// abandonGrace is how long a write may wait for its reader once the output is abandoned.
const abandonGrace = time.Second

// outputQueue writes a command's output in order, without holding up the other messages. The protocol's window bounds its length.
type outputQueue struct {
	writers map[rpc.Stream]io.Writer
	ack     func(rpc.Ack)

	abandon   func()
	abandoned chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	pending []rpc.Output
	closed  bool
	writer  sync.WaitGroup
	// err is the first error other than a reader that has gone or stalled. It can be read after wait.
	err error
}

func newOutputQueue(writers map[rpc.Stream]io.Writer, ack func(rpc.Ack)) *outputQueue {
	q := &outputQueue{writers: writers, ack: ack, abandoned: make(chan struct{})}
	q.changed.L, q.abandon = &q.mu, sync.OnceFunc(func() { close(q.abandoned) })
	q.writer.Go(q.run)
	return q
}

func (q *outputQueue) add(output rpc.Output) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, output)
	q.changed.Signal()
}

func (q *outputQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Signal()
}

// wait returns once the queue is closed and empty.
func (q *outputQueue) wait() { q.writer.Wait() }

// take returns nil at the end.
func (q *outputQueue) take() (batch []rpc.Output) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.pending == nil && !q.closed {
		q.changed.Wait()
	}
	batch, q.pending = q.pending, nil
	return batch
}

func (q *outputQueue) run() {
	for batch := q.take(); batch != nil; batch = q.take() {
		for _, output := range batch {
			ack := rpc.Ack{Call: output.Call, Bytes: len(output.Data)}
			if to := q.writers[output.Stream]; to != nil && !q.write(to, output.Data) {
				// The command now gets a broken pipe, as it would without a session.
				q.writers[output.Stream], ack.Close = nil, output.Stream
			}
			q.ack(ack)
		}
	}
}

func (q *outputQueue) write(to io.Writer, data []byte) bool {
	written := make(chan error, 1)
	go func() {
		_, err := to.Write(data)
		written <- err
	}()
	var expired <-chan time.Time
	for abandoned := q.abandoned; ; {
		select {
		case err := <-written:
			if !errors.Is(err, syscall.EPIPE) {
				q.err = cmp.Or(q.err, err)
			}
			return err == nil
		case <-abandoned:
			abandoned, expired = nil, time.After(abandonGrace)
		case <-expired:
			return false
		}
	}
}
