// Package stdio handles a caller's standard streams, which the supervisor shares with
// other processes and so must leave as it found them.
package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is what a [Reader] gives once it is interrupted.
var ErrInterrupted = errors.New("the read was interrupted")

// Reader reads from a source that may never answer.
type Reader struct {
	source io.Reader
	once   sync.Once
	done   chan struct{}
	// For a file, wake becomes readable when alarm is closed.
	wake, alarm *os.File
}

// NewReader wraps a source. Interrupting a file loses none of its bytes. Of any other
// source one Read is left under way, and what it gives is dropped.
func NewReader(source io.Reader) (r *Reader, err error) {
	r = &Reader{source: source, done: make(chan struct{})}
	if _, ok := source.(*os.File); ok {
		r.wake, r.alarm, err = os.Pipe()
	}
	return r, err
}

// Interrupt ends the Read that is under way, and all later ones.
func (r *Reader) Interrupt() {
	r.once.Do(func() {
		if close(r.done); r.alarm != nil {
			r.alarm.Close()
		}
	})
}

// Close frees the Reader, and not its source. No Read may be under way.
func (r *Reader) Close() error {
	if r.Interrupt(); r.wake != nil {
		return r.wake.Close()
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

func (r *Reader) await(fd int) error {
	for {
		fds := []unix.PollFd{{Fd: int32(r.wake.Fd()), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if fds[0].Revents != 0 {
			return ErrInterrupted
		} else {
			return err
		}
	}
}
