package streams

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// Pipes are the streams of one command of a session. They always pass through the supervisor, because the
// sandbox exists already, and because what the command leaves in the background must not hold the caller's.
type Pipes struct {
	*Streams
	outputs []*outputPipe
	started bool
}

// OpenPipes is like [Open]. written counts the output of the whole session. The sandbox provides the terminal, if there is one.
func OpenPipes(ctx context.Context, r Request, written *atomic.Int64) (*Pipes, error) {
	p := &Pipes{Streams: &Streams{request: r, written: written, abandoned: make(chan struct{})}}
	if in := r.Policy.Input; r.Terminal && r.Stdin != nil && in != nil && (in.Schema != "" || len(in.Reject) > 0) {
		return nil, fmt.Errorf("input (%s) checks all of standard input before a command starts, which a terminal cannot give; run the command without one", in.Origin)
	}
	if err := p.checkInput(ctx); err != nil || r.Terminal {
		return p, err
	}
	if err := p.openPipes(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Pipe returns a pipe of which only the supervisor's end is non-blocking, and so has deadlines. ownEnd is 0 if that end reads.
func Pipe(ownEnd int) (own, child *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	_ = unix.SetNonblock(ends[ownEnd], true) // It fails only for a bad descriptor.
	return os.NewFile(uintptr(ends[ownEnd]), "pipe"), os.NewFile(uintptr(ends[1-ownEnd]), "pipe"), nil
}

func (p *Pipes) openPipes() error {
	r := &p.request
	own, child, err := Pipe(1)
	if err != nil {
		return err
	}
	p.files[0], p.childEnds = child, append(p.childEnds, child)
	if p.inputPipe = own; r.Stdin == nil {
		own.Close()
	} else if err := p.feed(own, func() { p.inputPipe.Close() }); err != nil {
		return err
	}
	// Two streams with one destination share a pipe, which keeps their order.
	shared := r.Stdout != nil && stdio.Same(r.Stdout, r.Stderr)
	for i, o := range []output{{to: r.Stdout, redact: p.redacts(policy.Stdout) || shared && p.redacts(policy.Stderr)}, {to: r.Stderr, redact: p.redacts(policy.Stderr)}} {
		if i == 1 && shared {
			p.files[2] = p.files[1]
			break
		}
		if own, child, err = Pipe(0); err != nil {
			return err
		}
		p.files[1+i], p.childEnds = child, append(p.childEnds, child)
		p.collect(own, o)
	}
	return nil
}

// feed has standard input copied to a writer. atEnd is called if the command may see the end of its input.
func (p *Pipes) feed(to io.Writer, atEnd func()) error {
	from, err := p.interruptible(p.request.Stdin)
	if err == nil {
		p.copiers = append(p.copiers, func() {
			if p.copyInput(to, from) {
				atEnd()
			}
		})
	}
	return err
}

func (p *Pipes) collect(from *os.File, o output) {
	if o.to == nil {
		o.to = io.Discard
	}
	out := &outputPipe{File: from}
	p.outputs, p.copiers = append(p.outputs, out), append(p.copiers, func() {
		p.copyOutput(out, o)
		out.release()
	})
}

// Descriptors returns the command's ends of the pipes.
func (p *Pipes) Descriptors() protocol.Descriptors {
	if p.request.Terminal {
		return nil
	}
	return p.Streams.Descriptors()
}

// Attach connects the streams to the master of the command's terminal, and takes it over. It comes before Start.
// Each write to the terminal waits until beforeKeys has returned.
func (p *Pipes) Attach(master int, beforeKeys func()) error {
	file := os.NewFile(uintptr(master), "terminal")
	p.collect(file, output{to: p.request.Stdout, redact: p.redacts(policy.Stdout) || p.redacts(policy.Stderr), typed: new(atomic.Int64)})
	if p.request.Stdin == nil {
		return nil
	}
	return p.feed(keyboard{file, beforeKeys}, func() {})
}

type keyboard struct {
	master *os.File
	before func()
}

func (k keyboard) Write(keys []byte) (int, error) {
	k.before()
	return k.master.Write(keys)
}

// Start begins to copy.
func (p *Pipes) Start(limits Limits) {
	p.started = true
	p.Streams.Start(limits)
}

// Close delivers what the command has written, and reports whether that is all delivered. What its background processes
// write later is read and dropped, so that they get no broken pipe.
func (p *Pipes) Close() (complete bool) {
	for _, out := range p.outputs {
		if out.finish(); !p.started {
			out.Close()
		}
	}
	return p.Streams.Close()
}
