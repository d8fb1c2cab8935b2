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

// ErrNoTerminal is what [Ask] gives when there is nobody to ask.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

// sober undoes what a workload may have done to hide a question: it cancels an
// unfinished sequence, and resets the colours and the character set.
const sober = "\x18\x1b[0m\x0f\x1b(B"

type jobKey struct{}

// question returns a context that leads [Ask] to the job, and that a signal ends.
func (j *job) question(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, jobKey{}, j))
	select {
	case <-j.started:
	case <-ctx.Done():
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.calm.Err() != nil {
		cancel()
	}
	forget := context.AfterFunc(j.calm, cancel)
	return ctx, func() { forget(); cancel() }
}

// interruptQuestions ends the open questions, and with forGood all later ones too.
func (j *job) interruptQuestions(forGood bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	calm := j.calm.Err() == nil
	if j.interrupt(); calm && !forGood {
		j.calm, j.interrupt = context.WithCancel(context.Background())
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

// Ask takes the terminal from the workload, has show write on it, and reads yes or
// no. Only a line of "y" or "yes" that is typed after the question is a yes. The
// context is one that [Run] gave to Approve or Review.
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
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// The file's own descriptor must stay non-blocking, for its deadline to work.
	control, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, ErrNoTerminal
	}
	defer unix.Close(control)
	if err := awaitForeground(ctx, control, tty); err != nil {
		return false, err
	}
	defer j.borrowTerminal()()
	if modes, err := unix.IoctlGetTermios(control, unix.TCGETS); err == nil {
		// A terminal that has hung up gives no answer.
		defer func() { _ = unix.IoctlSetTermios(control, unix.TCSETS, modes) }()
		cooked := *modes
		cooked.Iflag, cooked.Oflag = cooked.Iflag&^(unix.INLCR|unix.IGNCR)|unix.ICRNL, cooked.Oflag|unix.OPOST|unix.ONLCR
		cooked.Lflag |= unix.ICANON | unix.ECHO | unix.ISIG
		_ = unix.IoctlSetTermios(control, unix.TCSETS, &cooked)
	}
	fmt.Fprint(tty, sober, "\n")
	show(tty)
	if err := unix.IoctlSetInt(control, unix.TCFLSH, unix.TCIFLUSH); err != nil {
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

func awaitForeground(ctx context.Context, control int, tty io.Writer) error {
	for told := false; ; told = true {
		switch group, err := unix.IoctlGetInt(control, unix.TIOCGPGRP); {
		case err != nil:
			return ErrNoTerminal
		case group == unix.Getpgrp():
			return nil
		case !told:
			fmt.Fprintln(tty, "sbxc: a question waits until this job is in the foreground")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backgroundInterval):
		}
	}
}

// borrowTerminal keeps the workload from reading the answer or writing over the
// question, until the function that it gives is called.
func (j *job) borrowTerminal() (giveBack func()) {
	j.mu.Lock()
	ended := j.ended
	j.mu.Unlock()
	if ended {
		return func() {}
	}
	j.showing.Lock()
	j.relay.pause()
	return func() { j.relay.resume(); j.showing.Unlock() }
}

// heldOutput is a stream that waits while a question is open.
type heldOutput struct {
	to      *os.File
	showing *sync.Mutex
}

func (h *heldOutput) Write(p []byte) (int, error) {
	h.showing.Lock()
	defer h.showing.Unlock()
	return h.to.Write(p)
}

// holdOutputDuringQuestions takes in the streams that pass no relay. A pipe may lead
// to the terminal too.
func (j *job) holdOutputDuringQuestions(options *runner.Options, stdout *os.File) {
	if options.Stdout == stdout {
		options.Stdout = &heldOutput{stdout, &j.showing}
	}
	if options.Stderr != os.Stderr {
		return
	}
	options.Stderr = &heldOutput{os.Stderr, &j.showing}
	// One writer for one place keeps the two streams in order.
	out, outErr := stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		options.Stderr = options.Stdout
	}
}
