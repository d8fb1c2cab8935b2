package control

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner"
)

// Detach starts this program as a session's supervisor, in a new process session, and waits until it is ready.
// Without a name, the supervisor has printed why it failed, and the status is its own.
func Detach(args []string) (name string, status int, err error) {
	program, err := os.Executable()
	if err != nil {
		return "", runner.ExitRefused, err
	}
	supervisor := exec.Command(program, args...)
	supervisor.Stdin, supervisor.Stderr, supervisor.SysProcAttr = os.Stdin, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	ready, err := supervisor.StdoutPipe()
	if err == nil {
		err = supervisor.Start()
	}
	if err != nil {
		return "", runner.ExitRefused, fmt.Errorf("cannot start the session's supervisor: %w", err)
	}
	if announced, _ := io.ReadAll(ready); len(announced) > 0 {
		return string(announced), 0, nil
	}
	if err = supervisor.Wait(); supervisor.ProcessState.ExitCode() > 0 {
		return "", supervisor.ProcessState.ExitCode(), nil
	}
	return "", runner.ExitRefused, errors.Join(errors.New("the supervisor ended before the session was ready"), err)
}

// caller is what the supervisor keeps of the process that called [Detach], until the session is ready.
type caller struct {
	// ready takes the session's name. stderr is the caller's.
	ready, stderr *os.File
	// inherited are the descriptors past the standard streams, from which the policy may be read.
	inherited []int
}

// findCaller must be called before any process is started, so that none inherits a descriptor of the caller's.
func findCaller() (*caller, error) {
	c := &caller{}
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	for _, each := range open {
		// Whatever this process opened itself is closed on exec already.
		fd, _ := strconv.Atoi(each.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.CloseOnExec(fd)
			c.inherited = append(c.inherited, fd)
		}
	}
	ready, readyErr := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	stderr, stderrErr := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 3)
	c.ready, c.stderr = os.NewFile(uintptr(ready), "ready"), os.NewFile(uintptr(stderr), "stderr")
	return c, errors.Join(readyErr, stderrErr)
}

// dropStreams points the standard streams at /dev/null, so that the sandbox's own processes inherit none of the caller's.
func dropStreams() error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	for fd := range 3 {
		err = errors.Join(err, unix.Dup3(int(null.Fd()), fd, 0))
	}
	return err
}

// restoreStderr lets the reason for a failed start reach the caller.
func (c *caller) restoreStderr() { _ = unix.Dup3(int(c.stderr.Fd()), 2, 0) }

// whenGone calls a function if the caller exits, until stop is called.
func (c *caller) whenGone(call func()) (stop func(), err error) {
	wake, stopped, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer wake.Close()
		// A pipe without a reader reports POLLERR, and one without a writer POLLHUP.
		fds := []unix.PollFd{{Fd: int32(c.ready.Fd())}, {Fd: int32(wake.Fd())}}
		for _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(fds, -1)
		}
		if fds[0].Revents != 0 {
			call()
		}
	}()
	return func() { stopped.Close(); <-done }, nil
}

// announce lets go of the caller's descriptors, and then lets it return.
func (c *caller) announce(name string) error {
	for _, fd := range c.inherited {
		unix.Close(fd)
	}
	c.stderr.Close()
	_, err := io.WriteString(c.ready, name)
	return errors.Join(err, c.ready.Close())
}
