package masks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// keptPaths bounds the paths remembered for one directory, which gains one each time
// it is moved or met through another mount.
const keptPaths = 4

// watcher reports names that come and go, through inotify.
type watcher struct {
	mu sync.Mutex
	// fd is negative until a directory needs watching.
	fd          int
	directories map[int32][]entry
	// wake is an eventfd that ends run.
	wake int
}

func newWatcher() *watcher { return &watcher{fd: -1, directories: map[int32][]entry{}} }

func (w *watcher) open() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd >= 0 {
		return nil
	}
	if w.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	if w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return fmt.Errorf("cannot start the watcher (%w); raise the sysctl fs.inotify.max_user_instances", err)
	}
	return nil
}

// add watches a directory, if anyone can change it.
func (w *watcher) add(directory entry) error {
	if region := directory.cursor.Region(); region.Backing != policy.BackedByHost && !region.Private() {
		return nil
	}
	if err := w.open(); err != nil {
		return err
	}
	const events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM
	id, err := unix.InotifyAddWatch(w.fd, directory.path, events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("too many directories to watch; raise the sysctl fs.inotify.max_user_watches, or narrow the globs in protect and deny")
	} else if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(w.directories[int32(id)]), func(e entry) bool { return e.path == directory.path })
	w.directories[int32(id)] = append(others[max(0, len(others)+1-keptPaths):], directory)
	return nil
}

// run calls changed for each event, and lost when the kernel had to drop some.
func (w *watcher) run(changed func(e entry, gone bool) error, lost func() error) error {
	if w.fd < 0 {
		return nil
	}
	buffer := make([]byte, 64<<10)
	waits := []unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}, {Fd: int32(w.wake), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(waits, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("poll", err)
		}
		n, err := unix.Read(w.fd, buffer)
		if errors.Is(err, unix.EAGAIN) && waits[1].Revents != 0 {
			return nil
		}
		if err := w.dispatch(buffer[:max(n, 0)], changed, lost); err != nil {
			return err
		}
	}
}

func (w *watcher) dispatch(events []byte, changed func(e entry, gone bool) error, lost func() error) error {
	// struct inotify_event: watch, mask, cookie, length of the name, name.
	for len(events) > 0 {
		id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		events = events[end:]
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			if err := lost(); err != nil {
				return err
			}
		case mask&unix.IN_IGNORED != 0:
			delete(w.directories, id)
		case name != "":
			kind := uint8(unix.DT_REG)
			if mask&unix.IN_ISDIR != 0 {
				kind = unix.DT_DIR
			}
			for _, directory := range w.directories[id] {
				if err := changed(directory.child(name, kind), mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *watcher) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd >= 0 {
		// An eventfd takes any count below its maximum.
		_, _ = unix.Write(w.wake, binary.NativeEndian.AppendUint64(nil, 1))
	}
}
