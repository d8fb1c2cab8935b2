package foreground

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/runner"
)

// backgroundInterval is how often a job in the background looks whether it still is.
// A shell's fg sends no signal to a job that is running.
const backgroundInterval = 50 * time.Millisecond

// relay returns the workload a terminal of its own, and copies between that and the
// caller's. The workload never holds the caller's terminal, so it cannot type into
// it, or read from it while the job is in the background. A nil relay does nothing.
type relay struct {
	ours, theirs *os.File
	// screen is the caller's stream that takes the workload's terminal output.
	screen  *os.File
	drained chan struct{}
	// showing is held while something is written to the caller's terminal.
	showing *sync.Mutex

	mu sync.Mutex
	// cooked is the caller's terminal as it was, while that is in raw mode.
	cooked *term.State
	// pauses counts those who have the caller's terminal for themselves.
	pauses int
	closed bool
}

// wantsRelay reports whether the caller reads from its terminal. Unless it asks questions
// there, a job in the foreground whose output goes elsewhere gets no relay: it may share
// the keyboard with a pager, which a relay would rob.
func wantsRelay(stdout *os.File, asks bool) bool {
	_, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && (asks || !inForeground() || term.IsTerminal(int(stdout.Fd())))
}

// newRelay points the options at a new terminal.
func newRelay(options *runner.Options, stdout *os.File, showing *sync.Mutex) (*relay, error) {
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot open a terminal for the command: %w", err)
	}
	r := &relay{ours: ours, theirs: theirs, screen: os.Stdin, showing: showing}
	// In the background the modes are those of the shell's line editor.
	if modes, err := unix.IoctlGetTermios(0, unix.TCGETS); err == nil && inForeground() {
		// With the default modes the terminal still works.
		_ = unix.IoctlSetTermios(int(theirs.Fd()), unix.TCSETS, modes)
	}
	r.resize()
	options.Terminal, options.Stdin = true, theirs
	if term.IsTerminal(2) {
		options.Stderr, r.screen = theirs, os.Stderr
	}
	if term.IsTerminal(int(stdout.Fd())) {
		options.Stdout, r.screen = theirs, stdout
	}
	return r, nil
}

func inForeground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

func (r *relay) resize() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inheritSize()
}

// inheritSize ignores errors: a terminal without a size has none to pass on.
func (r *relay) inheritSize() {
	if !r.closed {
		_ = pty.InheritSize(os.Stdin, r.ours)
	}
}

func (r *relay) begin() {
	if r == nil {
		return
	}
	r.drained = make(chan struct{})
	r.mu.Lock()
	r.claim()
	r.mu.Unlock()
	go r.copyInput()
	go r.copyOutput()
}

func (r *relay) copyOutput() {
	defer close(r.drained)
	buffer := make([]byte, 32<<10)
	for {
		// The read fails once the last holder of the workload's end has closed it.
		n, err := r.ours.Read(buffer)
		if err != nil {
			return
		}
		r.showing.Lock()
		// Output for a terminal that has hung up is dropped, so that the workload goes on.
		_, _ = r.screen.Write(buffer[:n])
		r.showing.Unlock()
	}
}

// copyInput reads only in the foreground, where what is typed is meant for this job.
func (r *relay) copyInput() {
	buffer := make([]byte, 4096)
	for {
		n, mine, err := r.read(buffer)
		switch {
		case err != nil:
			return
		case !mine:
			time.Sleep(backgroundInterval)
		case n == 0:
			typed(200)
		default:
			if _, err := r.ours.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
}

// read never waits, so that it takes nothing that is typed after a pause has begun.
func (r *relay) read(buffer []byte) (n int, mine bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return 0, false, os.ErrClosed
	}
	if mine = r.claim(); !mine || !typed(0) {
		return 0, mine, nil
	}
	if n, err = os.Stdin.Read(buffer); errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	return n, true, err
}

func typed(milliseconds int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, milliseconds)
	return ready > 0
}

// claim puts the caller's terminal in raw mode if the job is in the foreground, and
// reports whether it is.
func (r *relay) claim() bool {
	if r.pauses > 0 || r.closed {
		return false
	}
	if !inForeground() {
		// Whoever took the terminal from a job that was stopped from outside has set its modes.
		r.cooked = nil
		return false
	}
	if r.cooked == nil {
		r.cooked, _ = term.MakeRaw(0)
		r.inheritSize()
	}
	return true
}

func (r *relay) pause() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pauses++; r.cooked != nil && inForeground() {
		// A terminal that has hung up needs no restoring.
		_ = term.Restore(0, r.cooked)
	}
	r.cooked = nil
}

func (r *relay) resume() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pauses--
	r.claim()
}

// close copies the last output, and returns the caller's terminal back.
func (r *relay) close() {
	if r == nil {
		return
	}
	r.theirs.Close()
	if r.drained != nil {
		<-r.drained
	}
	r.pause()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.ours.Close()
}
