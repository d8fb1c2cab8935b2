package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// streams are the workload's standard input, output and error.
type streams struct {
	files [3]*os.File
	// terminal is the host's path of the controlling terminal.
	terminal string
	// checked says that standard input was read whole before the launch.
	checked bool
	// written counts the output that passes through the supervisor.
	written atomic.Int64

	// lent are the workload's ends of what was opened for it, and closing the rest.
	lent    []*os.File
	closing []io.Closer
	// input is what standard input is copied from, and inlet the pipe that it is copied to.
	input *stdio.Reader
	inlet *os.File
	// jobs do the copying. They may stop the run, so they wait until there is one.
	jobs    []func()
	copying sync.WaitGroup
}

func (s *Sandbox) openStreams() (err error) {
	st, o := &s.streams, &s.options
	stdin, _ := o.Stdin.(*os.File)
	if o.Terminal && (stdin == nil || !stdio.IsTerminal(stdin)) {
		return errors.New("Options.Terminal is set, but Stdin is not a terminal")
	}
	if st.files[0], err = s.openInput(); err != nil {
		return err
	}
	// One place for both gets one pipe, which keeps their order.
	outputs := [...]outlet{{to: o.Stdout, redact: s.redacts(policy.Stdout)}, {to: o.Stderr, redact: s.redacts(policy.Stderr)}}
	_, direct := o.Stdout.(*os.File)
	shared := (!direct || s.filtersOutput()) && stdio.Same(o.Stdout, o.Stderr)
	outputs[0].redact = outputs[0].redact || shared && outputs[1].redact
	for i, output := range outputs {
		switch {
		case o.Terminal && st.files[0] != stdin && stdio.Same(stdin, output.to):
			st.files[1+i] = st.files[0]
		case i == 1 && shared:
			st.files[2] = st.files[1]
		default:
			if st.files[1+i], err = s.openOutput(output); err != nil {
				return err
			}
		}
	}
	for i, fd := range st.descriptors() {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return fmt.Errorf("standard stream %d: %w", i, err)
		} else if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fmt.Errorf("standard stream %d is a directory, through which the workload could leave the sandbox; give it a file", i)
		}
	}
	if o.Terminal {
		st.terminal, _ = os.Readlink(hostpath.OfDescriptor(st.descriptors()[0]))
	}
	return nil
}

func (s *Sandbox) openInput() (*os.File, error) {
	st, source := &s.streams, s.options.Stdin
	file, isFile := source.(*os.File)
	switch {
	case source == nil:
		return st.lend(os.Open(os.DevNull))
	case isFile && s.policy.Input == nil && !s.filtersOutput():
		return file, nil
	case s.options.Terminal:
		return s.interposeTerminal(file)
	case isFile && s.policy.Input == nil:
		// Writing to standard input would be a way round the output's checks.
		if readOnly := stdio.ReadOnly(file); readOnly == file {
			return file, nil
		} else if readOnly != nil {
			return st.lend(readOnly, nil)
		}
	}
	from, err := st.interruptible(source)
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	st.inlet = ours
	st.jobs = append(st.jobs, func() {
		if s.feed(ours, from) {
			ours.Close()
		}
	})
	return st.lend(theirs, nil)
}

func (st *streams) interruptible(source io.Reader) (_ io.Reader, err error) {
	if st.input, err = stdio.NewReader(source); err == nil {
		st.closing = append(st.closing, st.input)
	}
	return st.input, err
}

func (s *Sandbox) openOutput(o outlet) (*os.File, error) {
	st := &s.streams
	switch file, isFile := o.to.(*os.File); {
	case o.to == nil && !s.countsOutput():
		return st.lend(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	case o.to == nil:
		o = outlet{to: io.Discard}
	case isFile && !o.redact && !s.countsOutput():
		return file, nil
	case isFile:
		duplicate, err := stdio.Duplicate(file)
		if err != nil {
			return nil, err
		}
		o.to, st.closing = duplicate, append(st.closing, duplicate)
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	st.closing = append(st.closing, ours)
	st.jobs = append(st.jobs, func() {
		// If the writer fails, the workload finds a broken pipe.
		s.carry(ours, o)
		ours.Close()
	})
	return st.lend(theirs, nil)
}

func (st *streams) lend(file *os.File, err error) (*os.File, error) {
	if err == nil {
		st.lent = append(st.lent, file)
	}
	return file, err
}

// descriptors returns the three, each in blocking mode as programs expect.
func (st *streams) descriptors() []int {
	return []int{int(st.files[0].Fd()), int(st.files[1].Fd()), int(st.files[2].Fd())}
}

// handedOver closes the ends that the sandbox now holds, and starts the copying.
func (st *streams) handedOver() {
	for _, file := range st.lent {
		file.Close()
	}
	for _, job := range st.jobs {
		st.copying.Go(job)
	}
	st.lent, st.jobs = nil, nil
}

// close waits for the last output. The sandbox must be gone.
func (st *streams) close() {
	st.jobs = nil
	st.handedOver()
	if st.input != nil {
		st.input.Interrupt()
	}
	if st.inlet != nil {
		st.inlet.Close()
	}
	st.copying.Wait()
	for _, c := range st.closing {
		c.Close()
	}
	st.closing = nil
}
