//go:build linux

package fleet

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// maxChunk is the most output that waits for a subscriber, on each stream.
const maxChunk = 64 << 10

// Chunk is a piece of a command's output.
type Chunk struct {
	Stderr bool
	Data   []byte
}

// Subscription receives a command's output. The command waits while a subscriber does not read.
type Subscription struct {
	// Output has no buffer, so it is empty once the command is done.
	Output chan Chunk
	closed chan struct{}
	from   *broadcast
}

// Close must be called once.
func (s *Subscription) Close() {
	close(s.closed)
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	s.from.subscribers = slices.DeleteFunc(slices.Clone(s.from.subscribers), func(other *Subscription) bool { return other == s })
}

// broadcast hands output to each subscriber, and drops it if there is none.
type broadcast struct {
	mu sync.Mutex
	// subscribers is replaced on each change, so a writer needs no lock to go through it.
	subscribers []*Subscription
}

func (b *broadcast) subscribe() *Subscription {
	s := &Subscription{Output: make(chan Chunk), closed: make(chan struct{}), from: b}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribers = append(slices.Clip(b.subscribers), s)
	return s
}

func (b *broadcast) writer(stderr bool) io.Writer { return streamWriter{b, stderr} }

type streamWriter struct {
	to     *broadcast
	stderr bool
}

func (w streamWriter) Write(data []byte) (int, error) {
	w.to.mu.Lock()
	subscribers := w.to.subscribers
	w.to.mu.Unlock()
	for piece := range slices.Chunk(data, maxChunk) {
		chunk := Chunk{w.stderr, bytes.Clone(piece)}
		for _, s := range subscribers {
			select {
			case s.Output <- chunk:
			case <-s.closed:
			}
		}
	}
	return len(data), nil
}
