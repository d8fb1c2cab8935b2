package proxy

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// pipeSize lets the default 64 connections fill both their pipes with half of the
// 64 MiB that the kernel allows one user's pipes.
const pipeSize = 256 << 10

// splice moves the rest of a flow through a pipe with splice(2), without copying it. The
// standard library can also splice, but it counts the bytes only at the end and keeps its
// pipes open afterwards. splice returns [errors.ErrUnsupported] if it cannot start.
func (f *flow) splice() error {
	from, fromTCP := f.from.(*net.TCPConn)
	to, toTCP := f.to.(*net.TCPConn)
	var pipe [2]int
	if !fromTCP || !toTCP || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return errors.ErrUnsupported
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller pipe is only slower
	source, sourceErr := from.SyscallConn()
	sink, sinkErr := to.SyscallConn()
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}

	var moved, pending int
	var failure error
	move := func(in, out, limit int) (done bool) {
		for failure = unix.EINTR; errors.Is(failure, unix.EINTR); {
			var n int64
			n, failure = unix.Splice(in, nil, out, nil, limit, unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
			moved = int(n)
		}
		return !errors.Is(failure, unix.EAGAIN)
	}
	fill := func(fd uintptr) bool { return move(int(fd), pipe[1], pipeSize) }
	empty := func(fd uintptr) bool { return move(pipe[0], int(fd), pending) }
	write := func() error {
		if err := sink.Write(empty); err != nil {
			return err
		}
		return failure
	}
	for {
		if err := source.Read(fill); err != nil || failure != nil {
			return errors.Join(err, failure)
		}
		if moved == 0 {
			return io.EOF
		}
		var quotaErr error
		for pending, quotaErr = f.budget.take(moved); pending > 0; pending -= moved {
			if f.watch.Write(write) != nil {
				return netio.ErrReceiverGone
			}
		}
		if quotaErr != nil {
			return quotaErr
		}
		f.extendDeadline()
	}
}
