package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// CheckUpload applies input.max_size and input.reject to a file call's paths and content. It reads the content
// first if either is set, so that a refused call changes nothing.
func CheckUpload(ctx context.Context, p *policy.Policy, paths []string, content io.Reader) (io.Reader, error) {
	if p.Input == nil || p.Input.MaxSize == nil && len(p.Input.Reject) == 0 {
		return content, nil
	}
	in := *p.Input
	in.Schema = ""
	s := &Streams{request: Request{Policy: p, Args: slices.Clone(paths), Stdin: content, InputHashed: func(string) {}}}
	err := s.checkWhole(ctx, &in)
	return s.request.Stdin, err
}

// Download copies a file's content to the caller as output: it is redacted if any stream is, and counts against quota.output.
func Download(p *policy.Policy, written *atomic.Int64, overQuota func(), to io.Writer, from io.Reader) error {
	s := &Streams{request: Request{Policy: p}, written: written}
	source, sink := &download{Reader: from}, &errorWriter{Writer: to}
	s.limits.OutputQuota = func() {
		overQuota()
		source.err = fmt.Errorf("output reached %s", p.DescribeQuota(policy.QuotaOutput))
	}
	s.copyOutput(source, output{to: sink, redact: s.redacts(policy.Stdout) || s.redacts(policy.Stderr)})
	if errors.Is(source.err, io.EOF) {
		return sink.err
	}
	return errors.Join(source.err, sink.err)
}

// download is a source that never pauses, and that keeps its error.
type download struct {
	io.Reader
	err error
}

func (d *download) Read(buffer []byte) (n int, err error) {
	if d.err == nil {
		n, d.err = d.Reader.Read(buffer)
	}
	return n, d.err
}

func (*download) SetReadDeadline(time.Time) error { return nil }

type errorWriter struct {
	io.Writer
	err error
}

func (w *errorWriter) Write(data []byte) (n int, err error) {
	n, w.err = w.Writer.Write(data)
	return n, w.err
}
