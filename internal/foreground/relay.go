package foreground

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/runner"
)

// relay gives the workload a terminal of its own, and copies between that and the
// caller's. The workload never holds the caller's terminal, so it cannot type into
// it, or read from it once the job is suspended. A nil relay does nothing.
type relay struct {
	ours, theirs *os.File
	drained      chan struct{}

	mu sync.Mutex
	// cooked is the caller's terminal as it was, while that is in raw mode.
	cooked *term.State
	paused bool
}

// newRelay points the options at a new terminal, if the caller reads from and writes
// to one and is in the foreground there.
func newRelay(options *runner.Options) (*relay, error) {
	if !inForeground() || !term.IsTerminal(1) {
		return nil, nil
	}
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot open a terminal for the command: %w", err)
	}
	r := &relay{ours: ours, theirs: theirs}
	if modes, err := unix.IoctlGetTermios(0, unix.TCGETS); err == nil {
		// With the default modes the terminal still works.
		_ = unix.IoctlSetTermios(int(theirs.Fd()), unix.TCSETS, modes)
	}
	r.resize()
	options.Terminal, options.Stdin, options.Stdout = true, theirs, theirs
	if term.IsTerminal(2) {
		options.Stderr = theirs
	}
	return r, nil
}

func inForeground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// resize ignores errors: a terminal without a size is one that has none to pass on.
func (r *relay) resize() { _ = pty.InheritSize(os.Stdin, r.ours) }

func (r *relay) begin() {
	if r == nil {
		return
	}
	r.resume()
	r.drained = make(chan struct{})
	go r.copyInput()
	go func() {
		// The read fails once the last holder of the workload's end has closed it.
		if _, err := io.Copy(os.Stdout, struct{ io.Reader }{r.ours}); err != nil {
			_, _ = io.Copy(io.Discard, r.ours)
		}
		close(r.drained)
	}()
}

// copyInput reads only in the foreground, where what is typed is meant for this job.
func (r *relay) copyInput() {
	buffer := make([]byte, 4096)
	for {
		if !r.claim() {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if ready, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, 200); err != nil || ready == 0 || !r.claim() {
			continue
		}
		n, err := os.Stdin.Read(buffer)
		if err == nil {
			_, err = r.ours.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// claim puts the caller's terminal in raw mode if the job is in the foreground, and
// reports whether it is.
func (r *relay) claim() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.paused || !inForeground() {
		return false
	}
	if r.cooked == nil {
		r.cooked, _ = term.MakeRaw(0)
		r.resize()
	}
	return true
}

func (r *relay) pause() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.paused = true; r.cooked != nil {
		// A terminal that has hung up needs no restoring.
		_ = term.Restore(0, r.cooked)
		r.cooked = nil
	}
}

func (r *relay) resume() {
	if r == nil {
		return
	}
	r.mu.Lock()
	r.paused = false
	r.mu.Unlock()
	r.claim()
}

// close copies the last output, and gives the caller's terminal back.
func (r *relay) close() {
	if r == nil {
		return
	}
	r.theirs.Close()
	if r.drained != nil {
		<-r.drained
	}
	r.pause()
	r.ours.Close()
}
