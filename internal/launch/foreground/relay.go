package foreground

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/runner"
)

// backgroundInterval is how often a background job checks whether it has been moved to the
// foreground. A shell's fg sends no signal to a job that is running.
const backgroundInterval = 50 * time.Millisecond

// relay gives the workload its own pseudo-terminal, and copies between that and the caller's
// terminal. The workload never gets the caller's terminal, so it cannot inject input into it,
// or read from it while the job is in the background. A nil relay does nothing.
type relay struct {
	master, slave io.ReadWriteCloser
	// copySize gives the workload's terminal the size of the caller's. inLineMode reports whether it is in canonical mode.
	copySize   func()
	inLineMode func() bool
	// display is the caller's stream that receives the workload's terminal output.
	display *os.File
	drained chan struct{}
	// outputMu is held while something is written to the caller's terminal.
	outputMu *sync.Mutex

	mu sync.Mutex
	// cooked holds the saved modes of the caller's terminal while it is in raw mode.
	cooked *term.State
	// pauses counts the calls to pause that have not been resumed. The relay reads no input
	// while it is positive.
	pauses int
	closed bool
}

// wantsRelay reports whether to use a relay, which needs standard input to be the controlling
// terminal. A foreground job whose output is redirected gets none unless it may prompt,
// because a relay would take the keystrokes that are meant for a pager in the same pipeline.
func wantsRelay(stdout *os.File, interactive bool) bool {
	return isControllingTerminal() && (interactive || !inForeground() || term.IsTerminal(int(stdout.Fd())))
}

// isControllingTerminal reports whether standard input is this process's controlling terminal.
func isControllingTerminal() bool {
	_, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil
}

// newRelay opens a pseudo-terminal, and points the streams in options at it.
func newRelay(options *runner.Options, stdout *os.File, outputMu *sync.Mutex) (*relay, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot open a terminal for the command: %w", err)
	}
	r := &relay{master: master, slave: slave, display: os.Stdin, outputMu: outputMu}
	// A terminal without a size has none to pass on.
	r.copySize = func() { _ = pty.InheritSize(os.Stdin, master) }
	r.inLineMode = func() bool {
		modes, err := unix.IoctlGetTermios(int(slave.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ICANON != 0
	}
	// Copy the modes only in the foreground. In the background they are those of the shell's
	// line editor.
	if modes, err := unix.IoctlGetTermios(0, unix.TCGETS); err == nil && inForeground() {
		// If this fails, the terminal still works with its default modes.
		_ = unix.IoctlSetTermios(int(slave.Fd()), unix.TCSETS, modes)
	}
	r.resize()
	options.Terminal, options.Stdin = true, slave
	if term.IsTerminal(2) {
		options.Stderr, r.display = slave, os.Stderr
	}
	if term.IsTerminal(int(stdout.Fd())) {
		options.Stdout, r.display = slave, stdout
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

func (r *relay) inheritSize() {
	if !r.closed {
		r.copySize()
	}
}

func (r *relay) start() {
	if r == nil {
		return
	}
	r.drained = make(chan struct{})
	r.mu.Lock()
	r.acquireTerminal()
	r.mu.Unlock()
	go r.copyInput()
	go r.copyOutput()
}

func (r *relay) copyOutput() {
	defer close(r.drained)
	buffer := make([]byte, 32<<10)
	for {
		// The read fails once every descriptor of the slave side is closed.
		n, err := r.master.Read(buffer)
		if err != nil {
			return
		}
		r.outputMu.Lock()
		// Output for a terminal that has hung up is dropped, so that the workload does not block.
		_, _ = r.display.Write(buffer[:n])
		r.outputMu.Unlock()
	}
}

// interject prints lines on standard error while the workload runs, and reports whether it has. It does
// not if a prompt is open, or if the workload has left line mode, since it then draws the screen itself.
func (r *relay) interject(lines []string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	end := "\n"
	if term.IsTerminal(2) {
		if !r.inLineMode() || r.cooked == nil {
			return false
		}
		end = "\r\n"
	} else if r.pauses > 0 {
		return false
	}
	fmt.Fprint(Stderr, strings.Join(lines, end), end)
	return true
}

// copyInput reads only in the foreground, where what is typed is meant for this job.
func (r *relay) copyInput() {
	buffer := make([]byte, 4096)
	for {
		n, owned, err := r.read(buffer)
		switch {
		case err != nil:
			return
		case !owned:
			time.Sleep(backgroundInterval)
		case n == 0:
			inputReady(200)
		default:
			if _, err := r.master.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
}

// read never blocks, so that it consumes no input that is typed after a pause has begun.
func (r *relay) read(buffer []byte) (n int, owned bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return 0, false, os.ErrClosed
	}
	if owned = r.acquireTerminal(); !owned || !inputReady(0) {
		return 0, owned, nil
	}
	if n, err = os.Stdin.Read(buffer); errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	return n, true, err
}

func inputReady(milliseconds int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, milliseconds)
	return ready > 0
}

// acquireTerminal puts the caller's terminal in raw mode if the job is in the foreground, and
// reports whether it is.
func (r *relay) acquireTerminal() bool {
	if r.pauses > 0 || r.closed {
		return false
	}
	if !inForeground() {
		// The job was stopped from outside, and whoever took the terminal has set its modes.
		// The saved ones are stale.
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
	r.acquireTerminal()
}

// close copies the remaining output, and restores the caller's terminal. Once exitRequested is closed, it
// waits only briefly for a terminal that takes no output.
func (r *relay) close(exitRequested <-chan struct{}) {
	if r == nil {
		return
	}
	r.slave.Close()
	if r.drained != nil {
		select {
		case <-r.drained:
		case <-exitRequested:
			select {
			case <-r.drained:
			case <-time.After(exitGrace):
			}
		}
	}
	r.pause()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.master.Close()
}
