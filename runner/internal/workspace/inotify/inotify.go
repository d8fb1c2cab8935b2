// Package inotify reports the names that are added to and removed from directories.
// A watch covers one directory, and not those beneath it.
package inotify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// ErrUnavailable is wrapped by the errors of [Watcher.Add] that are not about the directory,
// such as reaching one of the kernel's limits. Those errors wrap no errno, so that a caller
// cannot mistake one for a missing or unreadable directory.
var ErrUnavailable = errors.New("cannot watch for changes")

// burstPause is how long events are left to collect when they come in quick succession.
const burstPause = 500 * time.Microsecond

// WatchID identifies a watched directory. All paths to one directory have the same ID.
type WatchID int32

// Watcher is one inotify instance. The instance is created by the first [Watcher.Add],
// because a user may have only a few and many runs need none.
type Watcher struct {
	mask uint32
	// closing makes Run return without handling the events that remain.
	closing atomic.Bool
	running sync.WaitGroup
	// handling is set from before a read until its events are handled, and stopped once Run has returned.
	handling, stopped atomic.Bool

	mu sync.Mutex
	// fd is the inotify descriptor, and wake an eventfd that interrupts Run's poll.
	// Both are valid only while open is set.
	fd, wake     int
	open, closed bool
}

// New returns a Watcher for [Added] names, [Removed] names, or both. It always reports
// [Unwatched] and [Overflow].
func New(kinds Kind) *Watcher {
	return &Watcher{mask: uint32(kinds) | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW}
}

// Add starts to watch a directory, and does not follow a symbolic link in its place.
// The kernel queues events from then on, even before [Watcher.Run] is called. Add may be
// called concurrently, and from Run's handler.
func (w *Watcher) Add(dir string) (WatchID, error) {
	fd, err := w.descriptor()
	if err != nil {
		return 0, err
	}
	id, err := unix.InotifyAddWatch(fd, dir, w.mask)
	if errors.Is(err, unix.ENOSPC) {
		return 0, fmt.Errorf("%w: too many directories to watch; raise the sysctl fs.inotify.max_user_watches, or narrow the globs in protect and deny", ErrUnavailable)
	}
	return WatchID(id), os.NewSyscallError("inotify_add_watch", err)
}

// descriptor returns the inotify descriptor, which it opens on first use.
func (w *Watcher) descriptor() (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return -1, fmt.Errorf("%w: %w", ErrUnavailable, os.ErrClosed)
	}
	if w.open {
		return w.fd, nil
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("%w: eventfd: %s", ErrUnavailable, err.Error())
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		unix.Close(wake)
		return -1, fmt.Errorf("%w (%s); raise the sysctl fs.inotify.max_user_instances", ErrUnavailable, err.Error())
	}
	w.fd, w.wake, w.open = fd, wake, true
	return fd, nil
}

// Run calls handle for each event in order, until handle returns an error or the
// Watcher is finished or closed. It returns at once if Add was never called.
//
// It blocks in poll(2) and not in Go's network poller, so that the kernel wakes its
// thread directly: a guard is not enforced until the event is handled.
func (w *Watcher) Run(handle func(Event) error) error {
	w.mu.Lock()
	if !w.open || w.closing.Load() {
		w.mu.Unlock()
		return nil
	}
	w.running.Add(1)
	w.mu.Unlock()
	defer w.running.Done()
	defer w.stopped.Store(true)

	buffer := make([]byte, 64<<10)
	var lastRead, previousRead time.Time
	fds := []unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}, {Fd: int32(w.wake), Events: unix.POLLIN}}
	for {
		w.handling.Store(false)
		// In a burst, waking for each event would cost the process that causes them more than its own work.
		if time.Since(previousRead) < 2*burstPause {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(burstPause)}, nil)
		}
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("poll", err)
		}
		// The queue is read after the wake-up is seen. So if it is empty, every event
		// from before the call to Finish has been handled.
		woken := fds[1].Revents != 0
		w.handling.Store(true)
		previousRead, lastRead = lastRead, time.Now()
		n, err := unix.Read(w.fd, buffer)
		switch {
		case errors.Is(err, unix.EAGAIN) && woken:
			return nil
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return os.NewSyscallError("reading inotify events", err)
		}
		for event := range parseEvents(buffer[:n]) {
			if w.closing.Load() {
				return nil
			}
			if err := handle(event); err != nil {
				return err
			}
		}
	}
}

// CatchUp waits until at most backlog bytes of events are queued. For a backlog of zero it also waits
// until they have been handled. Run must be called, now or later.
func (w *Watcher) CatchUp(backlog int) {
	w.mu.Lock()
	fd, open := w.fd, w.open
	w.mu.Unlock()
	for ; open && !w.stopped.Load(); time.Sleep(20 * time.Microsecond) {
		if queued, err := unix.IoctlGetUint32(fd, unix.TIOCINQ); err != nil || int(queued) <= backlog && (backlog > 0 || !w.handling.Load()) {
			return
		}
	}
}

// Finish makes Run return once the queue is empty. Every event that is queued when
// Finish is called is still handled, even if Run has not started yet. Finish does not
// wait for that, and leaves the descriptors open.
func (w *Watcher) Finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open {
		// A write to an eventfd fails only when its 64-bit counter would overflow.
		_, _ = unix.Write(w.wake, binary.NativeEndian.AppendUint64(nil, 1))
	}
}

// Close discards the queued events, waits for Run to return, and releases the instance.
// It must not be called from Run's handler, or concurrently with any other call to Add.
//
// Closing an inotify descriptor that has had watches sleeps for some milliseconds in
// the kernel's fsnotify_destroy_group, so Close does that in the background. A process
// that exits with the descriptor open sleeps there too.
func (w *Watcher) Close() {
	w.closing.Store(true)
	w.Finish()
	w.running.Wait()

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open {
		unix.Close(w.wake)
		go unix.Close(w.fd)
	}
	w.open, w.closed = false, true
}
