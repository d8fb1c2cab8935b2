//go:build linux

package rpc

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

// ServeParent opens a session that the parent process owns, serves it to that one client, and closes it. It returns the
// session's exit status.
func ServeParent(ctx context.Context, request launch.Request, in io.Reader, out io.Writer) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The end of the input is not enough: a child that the parent has forked holds the pipe too.
	go func(parent int) {
		if awaitExit(parent) {
			cancel(errors.New("the session's owner exited"))
		}
	}(os.Getppid())

	launcher, err := launch.Prepare(request)
	if err != nil {
		return runner.ExitRefused, err
	}
	session, err := launcher.Open(ctx, launch.SessionOptions{Ports: runner.FreePorts})
	if err != nil {
		return runner.ExitRefused, err
	}
	Serve(ctx, session, in, out)
	result, err := session.Close()
	if err != nil {
		return runner.ExitRefused, err
	}
	return result.Exit, nil
}

// awaitExit waits for the parent to exit, and returns false if it cannot, as for one in another PID namespace.
// PR_SET_PDEATHSIG would not do: it fires when the parent's thread ends.
func awaitExit(parent int) bool {
	fd, err := unix.PidfdOpen(parent, 0)
	if err != nil {
		return errors.Is(err, unix.ESRCH)
	}
	defer unix.Close(fd)
	for os.Getppid() == parent {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			return err == nil
		}
	}
	return true
}
