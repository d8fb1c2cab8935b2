package streams

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/streams/redact"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// outputPause is how long redaction holds back an unfinished line while no more arrives.
const outputPause = 15 * time.Millisecond

// buffers spares a session two allocations for each command.
var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// output says how to copy one of the process's outputs.
type output struct {
	to     io.Writer
	redact bool
	// beforeWrite may be nil.
	beforeWrite func()
	// typed counts the keys that a terminal may be about to echo. It is nil for a pipe.
	typed *atomic.Int64
}

// beforeWrite returns what must be called before each write to a destination.
func (s *Streams) beforeWrite(to io.Writer) func() {
	if s.request.BeforeStderr != nil && stdio.Same(to, s.request.Stderr) {
		return s.request.BeforeStderr
	}
	return func() {}
}

func (s *Streams) redacts(stream policy.Stream) bool {
	return s.request.Policy.Output != nil && slices.Contains(s.request.Policy.Output.Redact, stream)
}

func (s *Streams) countsOutput() bool { return !s.request.Policy.Quota(policy.QuotaOutput).Unlimited }

// filtersOutput reports whether any output must pass through the supervisor.
func (s *Streams) filtersOutput() bool {
	return s.countsOutput() || s.redacts(policy.Stdout) || s.redacts(policy.Stderr)
}

// charge counts output against its quota, and returns the part that is within it.
func (s *Streams) charge(size int) (within int) {
	limit := s.request.Policy.Quota(policy.QuotaOutput)
	over := s.written.Add(int64(size)) - limit.Value
	if limit.Unlimited || over <= 0 {
		return size
	}
	s.limits.OutputQuota()
	return int(max(int64(size)-over, 0))
}

func (s *Streams) openOutputs() (err error) {
	r := &s.request
	stdin, _ := r.Stdin.(*os.File)
	outputs := [...]output{{to: r.Stdout, redact: s.redacts(policy.Stdout)}, {to: r.Stderr, redact: s.redacts(policy.Stderr)}}
	// Two streams with one destination share a pipe, which keeps their order.
	stdout, isFile := r.Stdout.(*os.File)
	shared := stdio.Same(r.Stdout, r.Stderr) && (!isFile || s.filtersOutput() || stdio.MustCopy(stdout, true) || stdio.IsPipeEnd(stdout, os.O_WRONLY))
	outputs[0].redact = outputs[0].redact || shared && outputs[1].redact
	for i, o := range outputs {
		switch {
		case r.Terminal && s.files[0] != stdin && stdio.Same(stdin, o.to):
			s.files[1+i] = s.files[0]
		case i == 1 && shared:
			s.files[2] = s.files[1]
		default:
			if s.files[1+i], err = s.openOutput(o); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Streams) openOutput(o output) (*os.File, error) {
	file, isFile := o.to.(*os.File)
	o.beforeWrite = s.beforeWrite(o.to)
	switch unfiltered := isFile && !o.redact && !s.countsOutput(); {
	case o.to == nil && !s.countsOutput():
		return s.childEnd(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	case o.to == nil:
		o = output{to: io.Discard}
	case unfiltered && stdio.IsPipeEnd(file, os.O_WRONLY):
		return s.forwardOutput(file, o.beforeWrite)
	case unfiltered && !stdio.MustCopy(file, true):
		return file, nil
	case isFile:
		duplicate, err := stdio.Duplicate(file)
		if err != nil {
			return nil, err
		}
		o.to, s.closers = duplicate, append(s.closers, duplicate)
		if isRegular(duplicate) {
			o.to = fileWriter{duplicate, s}
		}
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, readEnd)
	s.copiers = append(s.copiers, func() {
		// If the writer fails, the process gets a broken pipe.
		s.copyOutput(readEnd, o)
		readEnd.Close()
	})
	return s.childEnd(writeEnd, nil)
}

func (s *Streams) forwardOutput(pipe *os.File, beforeWrite func()) (*os.File, error) {
	forwarder, err := stdio.NewForwarder(pipe)
	if err != nil {
		return nil, err
	}
	s.closers, s.copiers = append(s.closers, forwarder), append(s.copiers, func() { forwarder.Run(beforeWrite) })
	return s.childEnd(forwarder.Input, nil)
}

// source is an output whose reads can time out.
type source interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// copyOutput copies an output until the workload is gone or the writer fails.
func (s *Streams) copyOutput(from source, o output) {
	var masker redact.Stream
	pooled := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(pooled)
	buffer := pooled[:]
	for truncated := false; ; {
		n, err := from.Read(buffer)
		paused, show := errors.Is(err, os.ErrDeadlineExceeded), buffer[:s.charge(n)]
		truncated = truncated || len(show) < n
		switch {
		case !o.redact:
		case err == nil:
			show = masker.Add(show)
		// The quota may have cut a credential short of what its rule needs.
		case truncated || paused && o.typed == nil:
			show = masker.Pause()
		case paused:
			show = masker.Prompt(int(o.typed.Swap(0)))
		default:
			show = masker.End()
		}
		if len(show) > 0 {
			if o.beforeWrite != nil {
				o.beforeWrite()
			}
			if _, err := o.to.Write(show); err != nil {
				return
			}
		}
		if err != nil && !paused {
			return
		} else if o.redact {
			var deadline time.Time
			if masker.Holds() && !paused {
				deadline = time.Now().Add(outputPause)
			}
			// Pipes and terminals both support deadlines.
			_ = from.SetReadDeadline(deadline)
		}
	}
}
