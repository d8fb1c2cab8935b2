package foreground

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner"
)

// ErrNoTerminal is returned by [Ask] when the process has no controlling terminal.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

// resetTerminal undoes what a workload may have done to hide a prompt. It cancels an
// unfinished escape sequence, and resets the colours and the character set.
const resetTerminal = "\x18\x1b[0m\x0f\x1b(B"

type jobKey struct{}

// promptContext waits until the sandbox has started, and returns the context for a callback
// that may prompt. The context carries the job to [Ask], and a terminating signal cancels it.
func (j *job) promptContext(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, jobKey{}, j))
	select {
	case <-j.started:
	case <-ctx.Done():
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.prompts.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(j.prompts, cancel)
	return ctx, func() { stop(); cancel() }
}

// cancelPrompts cancels the open prompts, and if permanently is set, all later ones too.
func (j *job) cancelPrompts(permanently bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	active := j.prompts.Err() == nil
	if j.interrupt(); active && !permanently {
		j.prompts, j.interrupt = context.WithCancel(context.Background())
	}
}

// HasTerminal reports whether [Ask] has a terminal to ask on.
func HasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	if err == nil {
		tty.Close()
	}
	return err == nil
}

// Ask takes the terminal from the workload, calls show to write to it, and prompts for yes or
// no. Only a line of "y" or "yes" that is typed after the prompt counts as yes. The context
// must be one that [Run] passed to Approve or Review.
func Ask(ctx context.Context, show func(io.Writer), question string) (bool, error) {
	j, running := ctx.Value(jobKey{}).(*job)
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return false, ErrNoTerminal
	}
	defer tty.Close()
	if !running || ctx.Err() != nil {
		return false, ctx.Err()
	}
	select {
	case j.promptLock <- struct{}{}:
		defer func() { <-j.promptLock }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// Use a second descriptor for ioctls. tty must stay non-blocking, or its read deadline
	// would not work.
	controlFD, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, ErrNoTerminal
	}
	defer unix.Close(controlFD)
	if err := awaitForeground(ctx, controlFD, tty); err != nil {
		return false, err
	}
	defer j.reserveTerminal()()
	if modes, err := unix.IoctlGetTermios(controlFD, unix.TCGETS); err == nil {
		// Errors are ignored: they mean that the terminal has hung up, and the read below
		// fails too.
		defer func() { _ = unix.IoctlSetTermios(controlFD, unix.TCSETS, modes) }()
		cooked := *modes
		cooked.Iflag, cooked.Oflag = cooked.Iflag&^(unix.INLCR|unix.IGNCR)|unix.ICRNL, cooked.Oflag|unix.OPOST|unix.ONLCR
		cooked.Lflag |= unix.ICANON | unix.ECHO | unix.ISIG
		_ = unix.IoctlSetTermios(controlFD, unix.TCSETS, &cooked)
	}
	fmt.Fprint(tty, resetTerminal, "\n")
	show(tty)
	if err := unix.IoctlSetInt(controlFD, unix.TCFLSH, unix.TCIFLUSH); err != nil {
		return false, ErrNoTerminal
	}
	fmt.Fprintf(tty, "sbxc: %s [y/N] ", question)
	defer context.AfterFunc(ctx, func() { _ = tty.SetReadDeadline(time.Now()) })()
	line, err := bufio.NewReader(tty).ReadString('\n')
	if err != nil {
		fmt.Fprintln(tty)
		return false, ctx.Err()
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes", nil
}

func awaitForeground(ctx context.Context, controlFD int, tty io.Writer) error {
	for announced := false; ; announced = true {
		switch group, err := unix.IoctlGetInt(controlFD, unix.TIOCGPGRP); {
		case err != nil:
			return ErrNoTerminal
		case group == unix.Getpgrp():
			return nil
		case !announced:
			fmt.Fprintln(tty, "sbxc: a question is waiting; bring this job to the foreground to answer it")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backgroundInterval):
		}
	}
}

// reserveTerminal keeps the workload from reading the answer or overwriting the prompt, until
// release is called.
func (j *job) reserveTerminal() (release func()) {
	j.mu.Lock()
	ended := j.ended
	j.mu.Unlock()
	if ended {
		return func() {}
	}
	j.outputMu.Lock()
	j.relay.pause()
	return func() { j.relay.resume(); j.outputMu.Unlock() }
}

// pausableWriter blocks writes while a prompt is open.
type pausableWriter struct {
	to       *os.File
	outputMu *sync.Mutex
}

func (w *pausableWriter) Write(p []byte) (int, error) {
	w.outputMu.Lock()
	defer w.outputMu.Unlock()
	return w.to.Write(p)
}

// pauseOutputDuringPrompts wraps the output streams that do not go through the relay. That
// includes pipes, because a pipe's reader may write to the terminal.
func (j *job) pauseOutputDuringPrompts(options *runner.Options, stdout *os.File) {
	if options.Stdout == stdout {
		options.Stdout = &pausableWriter{stdout, &j.outputMu}
	}
	if options.Stderr != os.Stderr {
		return
	}
	options.Stderr = &pausableWriter{os.Stderr, &j.outputMu}
	// If both streams go to the same file, sharing one writer keeps them in order.
	out, outErr := stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		options.Stderr = options.Stdout
	}
}
