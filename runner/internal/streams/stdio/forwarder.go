package stdio

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// pipeSize is the default capacity of a pipe, and atomicWrite is PIPE_BUF.
const pipeSize, atomicWrite = 64 << 10, 4096

// Forwarder stands between the workload and an anonymous pipe that it writes. Whoever holds the
// write end of such a pipe can open its read end through /proc/self/fd, and could then take what
// other processes have written to it.
type Forwarder struct {
	// Input is the write end that the workload gets. The caller closes it.
	Input *os.File

	readEnd int
	to      *os.File
	// claimed is set by the first of Run and Close, which releases the descriptors.
	claimed atomic.Bool
}

// NewForwarder makes a Forwarder to a pipe, of which it keeps a descriptor of its own.
func NewForwarder(pipe *os.File) (*Forwarder, error) {
	to, err := Duplicate(pipe)
	if err != nil {
		return nil, err
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		to.Close()
		return nil, os.NewSyscallError("pipe2", err)
	}
	return &Forwarder{Input: os.NewFile(uintptr(ends[1]), "output"), readEnd: ends[0], to: to}, nil
}

// Run forwards until the workload or the reader has closed its end, and then closes the other's. It calls
// beforeWrite between each read and its write.
func (f *Forwarder) Run(beforeWrite func()) {
	if f.claimed.CompareAndSwap(false, true) {
		// For the workload, any error is a broken pipe.
		_ = control(f.to, func(to int) error { return f.forward(to, beforeWrite) })
		f.release()
	}
}

func (f *Forwarder) forward(to int, beforeWrite func()) error {
	var buffer []byte
	for {
		// A pipe without a reader reports POLLERR, which programs such as tail -f wait for.
		fds := []unix.PollFd{{Fd: int32(f.readEnd), Events: unix.POLLIN}, {Fd: int32(to)}}
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || fds[1].Revents != 0 || fds[0].Revents&unix.POLLIN == 0 {
			return err
		}
		if buffer == nil {
			buffer = make([]byte, pipeSize)
		}
		n, err := unix.Read(f.readEnd, buffer)
		if err == nil {
			beforeWrite()
			err = writeLines(to, buffer[:n])
		}
		if n == 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// writeLines keeps each line of up to PIPE_BUF bytes within one atomic write, so that the lines of
// several sandboxes on one pipe do not mix.
func writeLines(to int, data []byte) error {
	for len(data) > 0 {
		end := len(data)
		if end > atomicWrite {
			if last := bytes.LastIndexByte(data[:atomicWrite], '\n'); last >= 0 {
				end = last + 1
			} else if first := bytes.IndexByte(data, '\n'); first >= 0 {
				end = first + 1
			}
		}
		switch n, err := unix.Write(to, data[:end]); {
		case err == nil:
			data = data[n:]
		// Another process can make the caller's descriptor non-blocking.
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(to), Events: unix.POLLOUT}}, -1)
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
	return nil
}

func (f *Forwarder) release() {
	unix.Close(f.readEnd)
	f.to.Close()
}

// Close releases a Forwarder that never ran.
func (f *Forwarder) Close() error {
	if f.claimed.CompareAndSwap(false, true) {
		f.release()
	}
	return nil
}
