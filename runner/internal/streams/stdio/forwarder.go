package stdio

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeSize is the default capacity of a pipe, and atomicWrite is PIPE_BUF.
	pipeSize, atomicWrite = 64 << 10, 4096
	// drainPatience is how long the last output may wait for its reader before it is given more room.
	drainPatience = 100 * time.Millisecond
)

// Forwarder stands between the workload and an anonymous pipe that it writes. Whoever holds the
// write end of such a pipe can open its read end through /proc/self/fd, and could then take what
// other processes have written to it.
type Forwarder struct {
	// Input is the write end that the workload gets. The caller closes it.
	Input *os.File

	readEnd int
	to      *os.File
	// done is nil until Start is called.
	done chan struct{}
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

// Start forwards until the workload or the reader has closed its end, and then closes the other's.
func (f *Forwarder) Start() {
	f.done = make(chan struct{})
	go func() {
		defer close(f.done)
		// For the workload, any error is a broken pipe.
		_ = control(f.to, f.forward)
		f.release()
	}()
}

func (f *Forwarder) forward(to int) error {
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

// Close waits for the last output. A reader that has stalled must not hold up the end of the run,
// so its pipe is enlarged to take the rest.
func (f *Forwarder) Close() error {
	if f.done == nil {
		f.release()
		return nil
	}
	select {
	case <-f.done:
	case <-time.After(drainPatience):
		// If this fails, the rest waits for the reader.
		_ = control(f.to, func(fd int) error {
			size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
			if err == nil && size < maxBatch {
				_, err = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxBatch)
			}
			return err
		})
		<-f.done
	}
	return nil
}
