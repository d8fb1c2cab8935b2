package streams

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// interposeTerminal opens a terminal for the process, whose other end the supervisor holds.
// A pipe for the output would not do: the workload could still write to /dev/tty.
func (s *Streams) interposeTerminal(outer *os.File) (*os.File, error) {
	inner, err := stdio.Interpose(outer)
	if err != nil {
		return nil, fmt.Errorf("cannot open a terminal through which to check input and output: %w", err)
	}
	s.closers = append(s.closers, inner)
	s.childEnds = append(s.childEnds, inner.Slave)
	keys, err := s.interruptible(outer)
	if err != nil {
		return nil, err
	}
	counter := &keyCounter{to: inner.Master}
	s.copiers = append(s.copiers,
		func() { s.copyInput(counter, keys) },
		func() {
			// A terminal does not tell the two streams apart.
			s.copyOutput(inner.Master, output{to: outer, redact: s.redacts(policy.Stdout) || s.redacts(policy.Stderr), typed: &counter.typed})
			// This hangs up on a workload that is still there, and unblocks a pending write of keys.
			inner.Master.Close()
		})
	return inner.Slave, nil
}

// keyCounter passes keys on, and counts those since the last Enter.
type keyCounter struct {
	to    io.Writer
	typed atomic.Int64
}

func (t *keyCounter) Write(keys []byte) (int, error) {
	if enter := bytes.LastIndexAny(keys, "\r\n"); enter >= 0 {
		t.typed.Store(int64(len(keys) - enter - 1))
	} else {
		t.typed.Add(int64(len(keys)))
	}
	return t.to.Write(keys)
}
