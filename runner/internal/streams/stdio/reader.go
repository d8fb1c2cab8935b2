// Package stdio handles the caller's standard streams. The supervisor shares them with other
// processes, so it must leave their flags and modes as it found them.
package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is returned by a [Reader] that has been interrupted.
var ErrInterrupted = errors.New("the read was interrupted")

// Reader makes reads interruptible, for a source that may block forever.
type Reader struct {
	source io.Reader
	once   sync.Once
	done   chan struct{}
	// For a file, these are the ends of a pipe. Closing the write end wakes the poll in await.
	interruptRead, interruptWrite *os.File
}

// NewReader wraps a source. Interrupting a read from a file loses no data. For any other
// source, one Read stays in progress and its result is discarded.
func NewReader(source io.Reader) (r *Reader, err error) {
	r = &Reader{source: source, done: make(chan struct{})}
	if _, ok := source.(*os.File); ok {
		r.interruptRead, r.interruptWrite, err = os.Pipe()
	}
	return r, err
}

// Interrupt ends the Read that is in progress, and all later ones.
func (r *Reader) Interrupt() {
	r.once.Do(func() {
		if close(r.done); r.interruptWrite != nil {
			r.interruptWrite.Close()
		}
	})
}

// Close releases the Reader, but not its source. No Read may be in progress.
func (r *Reader) Close() error {
	if r.Interrupt(); r.interruptRead != nil {
		return r.interruptRead.Close()
	}
	return nil
}

func (r *Reader) Read(p []byte) (int, error) {
	switch source := r.source.(type) {
	case *os.File:
		if err := control(source, r.await); err != nil {
			return 0, err
		}
		return source.Read(p)
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return source.Read(p)
	}
	var n int
	var err error
	own, read := make([]byte, len(p)), make(chan struct{})
	go func() {
		n, err = r.source.Read(own)
		close(read)
	}()
	select {
	case <-r.done:
		return 0, ErrInterrupted
	case <-read:
		return copy(p, own[:n]), err
	}
}

func (r *Reader) await(fd int) error { return r.awaitEvent(fd, unix.POLLIN) }

func (r *Reader) awaitEvent(fd int, event int16) error {
	for {
		fds := []unix.PollFd{{Fd: int32(r.interruptRead.Fd()), Events: unix.POLLIN}, {Fd: int32(fd), Events: event}}
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if fds[0].Revents != 0 {
			return ErrInterrupted
		} else {
			return err
		}
	}
}

// sleep returns early if the Reader is interrupted. Go's timers are too coarse for its short waits.
func (r *Reader) sleep(duration time.Duration) error {
	fds, timeout := []unix.PollFd{{Fd: int32(r.interruptRead.Fd()), Events: unix.POLLIN}}, unix.NsecToTimespec(int64(duration))
	if ready, _ := unix.Ppoll(fds, &timeout, nil); ready > 0 {
		return ErrInterrupted
	}
	return nil
}
