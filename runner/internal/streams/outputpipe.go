package streams

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxBuffered is the most that a pipe holds, unless root has raised the limit.
const maxBuffered = 1 << 20

// outputPipe reads a pipe or a terminal until its command has ended and what is buffered has been read.
type outputPipe struct {
	*os.File

	mu       sync.Mutex
	finished bool
	// drained counts what has been read since finish, and atEnd says that every writer has closed the pipe.
	drained int
	atEnd   bool
}

func (o *outputPipe) finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
	// This also ends a write to a terminal that nobody reads.
	_ = o.SetDeadline(time.Unix(0, 1))
}

func (o *outputPipe) isFinished() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.finished
}

func (o *outputPipe) SetReadDeadline(deadline time.Time) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished {
		return nil
	}
	return o.File.SetReadDeadline(deadline)
}

func (o *outputPipe) Read(buffer []byte) (n int, err error) {
	if n, err = o.File.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) || !o.isFinished() {
		o.atEnd = err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
		return n, err
	}
	raw, err := o.SyscallConn()
	if err != nil || o.drained > maxBuffered {
		return 0, io.EOF
	}
	_ = raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) })
	if n <= 0 {
		o.atEnd = !errors.Is(err, unix.EAGAIN)
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}

// discardPause bounds the supervisor's work for a background process that writes without end.
const discardPause = 2 * time.Millisecond

// release closes the pipe, at once if the copy failed, so that the command gets a broken pipe.
func (o *outputPipe) release() {
	if o.atEnd || !o.isFinished() {
		o.Close()
		return
	}
	go func() {
		defer o.Close()
		_ = o.File.SetReadDeadline(time.Time{})
		for buffer := make([]byte, 16<<10); ; time.Sleep(discardPause) {
			if _, err := o.File.Read(buffer); err != nil {
				return
			}
		}
	}()
}
