package staging

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// watcher notices a denied file that the host makes beneath an overlay. The file
// shows through, and the overlay raises no event by which init could mask it. One
// that existed at launch stays masked, even if the host replaces it.
type watcher struct {
	mounted map[string]bool
	// events is nil until a directory needs watching. fd is its descriptor.
	events      *os.File
	fd          int
	directories map[int32]watched
	// masked holds the denied paths that existed at launch.
	masked   map[string]bool
	launched bool
	done     chan struct{}
}

type watched struct {
	path   string
	cursor policy.Cursor
}

func newWatcher(mounted map[string]bool) *watcher {
	return &watcher{mounted: mounted, directories: map[int32]watched{}, masked: map[string]bool{}}
}

// add watches the directories at and beneath a path in which a guard may apply.
func (w *watcher) add(directory string, cursor policy.Cursor) error {
	names, anywhere := cursor.Beneath()
	if len(names) == 0 && !anywhere {
		return nil
	}
	if w.events == nil {
		var err error
		if w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return fmt.Errorf("cannot watch the host's files (%w); raise the sysctl fs.inotify.max_user_instances", err)
		}
		w.events = os.NewFile(uintptr(w.fd), "inotify")
	}
	id, err := unix.InotifyAddWatch(w.fd, directory, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("there are too many directories to watch; raise the sysctl fs.inotify.max_user_watches")
	} else if err != nil {
		// The directory is gone, or is one that init masks since it cannot be listed.
		return nil
	}
	w.directories[int32(id)] = watched{directory, cursor}
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		if err := w.visit(watched{directory, cursor}, entry.Name(), entry.IsDir()); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) visit(parent watched, name string, directory bool) error {
	abs, cursor := filepath.Join(parent.path, name), parent.cursor.Child(name)
	switch guard := cursor.Guard(); {
	case guard != nil && guard.Kind == policy.PathDeny:
		if w.launched && !w.masked[abs] {
			return fmt.Errorf("the host made %s, which %s forbids and a staged run cannot mask; run the command again", abs, guard.Rule())
		}
		w.masked[abs] = true
	case directory && !w.mounted[abs]:
		return w.add(abs, cursor)
	}
	return nil
}

// Watch calls exposed, from a goroutine of its own, if a denial no longer holds. The
// workload must then be stopped.
func (a *Area) Watch(exposed func(error)) {
	w := a.watcher
	if w.events == nil {
		return
	}
	w.launched, w.done = true, make(chan struct{})
	go func() {
		defer close(w.done)
		buffer := make([]byte, 64<<10)
		for {
			n, err := w.events.Read(buffer)
			if err != nil {
				return
			}
			if err := w.dispatch(buffer[:n]); err != nil {
				exposed(err)
				return
			}
		}
	}()
}

func (w *watcher) dispatch(events []byte) (err error) {
	for len(events) > 0 && err == nil {
		var event unix.InotifyEvent
		size, _ := binary.Decode(events, binary.NativeEndian, &event)
		name := unix.ByteSliceToString(events[size : size+int(event.Len)])
		events = events[size+int(event.Len):]
		if parent, known := w.directories[event.Wd]; known && name != "" {
			err = w.visit(parent, name, event.Mask&unix.IN_ISDIR != 0)
		} else if event.Mask&unix.IN_Q_OVERFLOW != 0 {
			err = w.rescan()
		}
	}
	return err
}

// rescan makes up for events that the kernel had to drop.
func (w *watcher) rescan() error {
	paths := map[string]bool{}
	for _, directory := range w.directories {
		paths[directory.path] = true
	}
	for _, directory := range maps.Clone(w.directories) {
		if directory.path == "/" || !paths[filepath.Dir(directory.path)] || w.mounted[directory.path] {
			if err := w.add(directory.path, directory.cursor); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) close() {
	if w == nil || w.events == nil {
		return
	}
	if w.done != nil {
		// The descriptor stays open until the reader, which adds watches, has ended.
		_ = w.events.SetReadDeadline(time.Now())
		<-w.done
	}
	w.events.Close()
	w.events = nil
}
