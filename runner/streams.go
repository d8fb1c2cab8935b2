package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// streams are the workload's standard input, output and error.
type streams struct {
	files [3]*os.File
	// lent are the workload's ends of what was opened for it.
	lent []*os.File
	// input is this end of the pipe to standard input, if there is one.
	input *os.File
	// copying covers the output pipes.
	copying sync.WaitGroup
	// terminal is the host's path of the controlling terminal.
	terminal string
}

func (s *Sandbox) openStreams() (err error) {
	st, o := &s.streams, &s.options
	if st.files[0], err = st.reader(o.Stdin); err != nil {
		return err
	}
	if st.files[1], err = st.writer(o.Stdout); err != nil {
		return err
	}
	// One writer for both gets one pipe, which keeps their order.
	if sameWriter(o.Stdout, o.Stderr) {
		st.files[2] = st.files[1]
	} else if st.files[2], err = st.writer(o.Stderr); err != nil {
		return err
	}
	for i, fd := range st.descriptors() {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return fmt.Errorf("standard stream %d: %w", i, err)
		} else if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fmt.Errorf("standard stream %d is a folder, through which the workload could leave the sandbox; give it a file", i)
		}
	}
	if o.Terminal {
		if _, err := unix.IoctlGetTermios(st.descriptors()[0], unix.TCGETS); err != nil {
			return errors.New("Options.Terminal is set, but Stdin is not a terminal")
		}
		st.terminal, _ = os.Readlink(hostpath.OfDescriptor(st.descriptors()[0]))
	}
	return nil
}

func sameWriter(a, b io.Writer) (same bool) {
	// Comparing values of a type that has no equality panics, and means no.
	defer func() { _ = recover() }()
	return a == b
}

func (st *streams) lend(file *os.File, err error) (*os.File, error) {
	if err == nil {
		st.lent = append(st.lent, file)
	}
	return file, err
}

func (st *streams) reader(r io.Reader) (*os.File, error) {
	if file, ok := r.(*os.File); ok {
		return file, nil
	} else if r == nil {
		return st.lend(os.Open(os.DevNull))
	}
	theirs, ours, err := os.Pipe()
	if err == nil {
		st.input = ours
		go func() {
			// A workload need not read all of its input.
			_, _ = io.Copy(ours, r)
			ours.Close()
		}()
	}
	return st.lend(theirs, err)
}

func (st *streams) writer(w io.Writer) (*os.File, error) {
	if file, ok := w.(*os.File); ok {
		return file, nil
	} else if w == nil {
		return st.lend(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	}
	ours, theirs, err := os.Pipe()
	if err == nil {
		st.copying.Go(func() {
			// If the writer fails, the workload finds a broken pipe.
			_, _ = io.Copy(w, ours)
			ours.Close()
		})
	}
	return st.lend(theirs, err)
}

// descriptors gives the three, each in blocking mode as programs expect.
func (st *streams) descriptors() []int {
	return []int{int(st.files[0].Fd()), int(st.files[1].Fd()), int(st.files[2].Fd())}
}

// handedOver closes the ends that the sandbox now holds.
func (st *streams) handedOver() {
	for _, file := range st.lent {
		file.Close()
	}
	st.lent = nil
}

// close waits for the last output. The sandbox must be gone.
func (st *streams) close() {
	st.handedOver()
	if st.input != nil {
		st.input.Close()
	}
	st.copying.Wait()
}
