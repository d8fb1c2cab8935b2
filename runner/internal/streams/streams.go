// Package streams connects a process's standard input, output and error to the caller's.
// A stream goes to init, which reopens it through a read-only mount, unless that is impossible
// or the policy checks, limits or redacts what passes. Then the supervisor copies it through a
// pipe or a second terminal.
package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// Request describes the caller's streams. A nil stream is /dev/null.
type Request struct {
	Policy *policy.Policy
	// Args and Env, a session's extra variables, are checked against input.reject.
	Args           []string
	Env            map[string]string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that Stdin becomes the controlling terminal.
	Terminal bool
	// PipeInputFile has standard input copied if it is a regular file. An output file always is.
	PipeInputFile bool
	// InputHashed receives the digest of standard input, if the supervisor reads it.
	InputHashed func(digest string)
	// BeforeStderr, if set, is called before each write of copied output to Stderr.
	BeforeStderr func()
}

// Limits are called when a stream reaches a limit of the policy. They must end the process.
type Limits struct {
	OutputQuota  func()
	InputTooLong func(message string)
}

// Streams are the three streams of one process.
type Streams struct {
	// TerminalPath is the host's path of the controlling terminal, if there is one.
	TerminalPath string

	request Request
	limits  Limits
	files   [3]*os.File
	// inputChecked says that standard input was read whole before the launch.
	inputChecked bool
	// written counts the output that passes through the supervisor.
	written     *atomic.Int64
	outputError atomic.Pointer[error]

	// childEnds were opened for the process, and are closed once init has its copies.
	childEnds []*os.File
	closers   []io.Closer
	// input is what standard input is copied from, and inputPipe is what it is copied to.
	input     *stdio.Reader
	inputPipe *os.File
	copiers   []func()
	copying   sync.WaitGroup
	// abandoned is closed by Abandon.
	abandoned   chan struct{}
	abandonOnce sync.Once
}

// Open makes the policy's input checks, and opens the streams. Nothing is copied until Start.
func Open(ctx context.Context, r Request) (*Streams, error) {
	s := &Streams{request: r, written: new(atomic.Int64), abandoned: make(chan struct{})}
	if err := s.checkInput(ctx); err != nil {
		return nil, err
	}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Streams) open() (err error) {
	r := &s.request
	if stdin, _ := r.Stdin.(*os.File); r.Terminal && (stdin == nil || !stdio.IsTerminal(stdin)) {
		return errors.New("Options.Terminal is set, but Stdin is not a terminal")
	}
	r.Stdin, r.Stdout, r.Stderr = withoutAlias(s, r.Stdin), withoutAlias(s, r.Stdout), withoutAlias(s, r.Stderr)
	if s.files[0], err = s.openInput(); err != nil {
		return err
	}
	if err := s.openOutputs(); err != nil {
		return err
	}
	for i, fd := range s.FDs() {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return fmt.Errorf("standard stream %d: %w", i, err)
		} else if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fmt.Errorf("standard stream %d is a directory, through which the workload could leave the sandbox; give it a file", i)
		}
	}
	if r.Terminal {
		s.TerminalPath, _ = os.Readlink(hostpath.OfDescriptor(s.FDs()[0]))
	}
	return nil
}

// withoutAlias replaces a stream that is open on /dev/tty by the terminal itself.
func withoutAlias[Stream any](s *Streams, stream Stream) Stream {
	if file, ok := any(stream).(*os.File); ok {
		if terminal := stdio.OpenBehindAlias(file); terminal != nil {
			s.closers = append(s.closers, terminal)
			return any(terminal).(Stream)
		}
	}
	return stream
}

func (s *Streams) childEnd(file *os.File, err error) (*os.File, error) {
	if err == nil {
		s.childEnds = append(s.childEnds, file)
	}
	return file, err
}

// FDs returns the process's three descriptors, in blocking mode as programs expect.
func (s *Streams) FDs() []int {
	return []int{int(s.files[0].Fd()), int(s.files[1].Fd()), int(s.files[2].Fd())}
}

// Descriptors returns the same descriptors under their names.
func (s *Streams) Descriptors() protocol.Descriptors {
	fds := s.FDs()
	return protocol.Descriptors{{Name: protocol.Stdin, FD: fds[0]}, {Name: protocol.Stdout, FD: fds[1]}, {Name: protocol.Stderr, FD: fds[2]}}
}

// Start begins to copy. It must be called after the descriptors were sent to init.
func (s *Streams) Start(limits Limits) {
	s.limits = limits
	s.closeChildEnds()
	for _, copier := range s.copiers {
		s.copying.Go(copier)
	}
}

func (s *Streams) closeChildEnds() {
	for _, file := range s.childEnds {
		file.Close()
	}
	s.childEnds = nil
}

// Close waits for the last output, and reports whether it has written all. The process must be gone.
func (s *Streams) Close() (complete bool) {
	s.closeChildEnds()
	if s.input != nil {
		s.input.Interrupt()
	}
	if s.inputPipe != nil {
		s.inputPipe.Close()
	}
	complete = s.awaitCopiers()
	// An interposed terminal restores the modes of one that was opened before it.
	for _, c := range slices.Backward(s.closers) {
		c.Close()
	}
	s.closers = nil
	return complete
}

const (
	// drainPatience is how long the last output may wait for its reader before it is given more room.
	drainPatience = 100 * time.Millisecond
	// abandonGrace is how much longer it may wait after Abandon.
	abandonGrace = time.Second
)

// Abandon lets Close drop output that its reader does not take.
func (s *Streams) Abandon() { s.abandonOnce.Do(func() { close(s.abandoned) }) }

// awaitCopiers gives a stalled reader room for the rest, so that it does not hold up the end of the run.
func (s *Streams) awaitCopiers() (finished bool) {
	done := make(chan struct{})
	go func() { s.copying.Wait(); close(done) }()
	stalled, abandoned := time.After(drainPatience), s.abandoned
	var expired <-chan time.Time
	for {
		select {
		case <-done:
			return true
		case <-stalled:
			for _, to := range []io.Writer{s.request.Stdout, s.request.Stderr} {
				if file, ok := to.(*os.File); ok {
					stdio.Enlarge(file)
				}
			}
		case <-abandoned:
			abandoned, expired = nil, time.After(abandonGrace)
		case <-expired:
			return false
		}
	}
}
