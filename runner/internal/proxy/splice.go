package proxy

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// pipeSize lets the default 64 connections fill both their pipes with half of the
// 64 MiB that the kernel allows one user's pipes.
const pipeSize = 256 << 10

// splice moves the rest of a flow through a pipe, without copying it. The standard
// library can too, but counts only at the end and keeps its pipes afterwards. It
// gives [errors.ErrUnsupported] if it cannot start.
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

	var moved, waiting int
	var failure error
	move := func(in, out, most int) (done bool) {
		for failure = unix.EINTR; errors.Is(failure, unix.EINTR); {
			var n int64
			n, failure = unix.Splice(in, nil, out, nil, most, unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
			moved = int(n)
		}
		return !errors.Is(failure, unix.EAGAIN)
	}
	fill := func(fd uintptr) bool { return move(int(fd), pipe[1], pipeSize) }
	empty := func(fd uintptr) bool { return move(pipe[0], int(fd), waiting) }
	for {
		if err := source.Read(fill); err != nil || failure != nil {
			return errors.Join(err, failure)
		}
		if moved == 0 {
			return io.EOF
		}
		var spent error
		for waiting, spent = f.budget.take(moved); waiting > 0; waiting -= moved {
			if sink.Write(empty) != nil || failure != nil {
				return errUndelivered
			}
		}
		if spent != nil {
			return spent
		}
		f.extend()
	}
}
