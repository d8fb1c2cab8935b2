package runner

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// interposeTerminal returns the workload a terminal whose other end the supervisor holds.
// A pipe for the output would not do: the workload could still write to /dev/tty.
func (s *Sandbox) interposeTerminal(outer *os.File) (*os.File, error) {
	st := &s.streams
	inner, err := stdio.Interpose(outer)
	if err != nil {
		return nil, fmt.Errorf("cannot open a terminal through which to check input and output: %w", err)
	}
	st.closing = append(st.closing, inner)
	st.lent = append(st.lent, inner.Theirs)
	keys, err := st.interruptible(outer)
	if err != nil {
		return nil, err
	}
	typist := &typist{to: inner.Ours}
	st.jobs = append(st.jobs,
		func() { s.feed(typist, keys) },
		func() {
			// A terminal does not tell the two streams apart.
			s.carry(inner.Ours, outlet{to: outer, redact: s.redacts(policy.Stdout) || s.redacts(policy.Stderr), typed: &typist.typed})
			// This hangs up on a workload that is still there, and frees a write of keys.
			inner.Ours.Close()
		})
	return inner.Theirs, nil
}

// typist passes keys on, and counts those since the last Enter.
type typist struct {
	to    io.Writer
	typed atomic.Int64
}

func (t *typist) Write(keys []byte) (int, error) {
	if enter := bytes.LastIndexAny(keys, "\r\n"); enter >= 0 {
		t.typed.Store(int64(len(keys) - enter - 1))
	} else {
		t.typed.Add(int64(len(keys)))
	}
	return t.to.Write(keys)
}
