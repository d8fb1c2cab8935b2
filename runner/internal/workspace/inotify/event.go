package inotify

import (
	"encoding/binary"
	"iter"

	"golang.org/x/sys/unix"
)

// Kind says what an [Event] reports.
type Kind uint32

const (
	// Added means that a name was created in the directory, or moved into it.
	Added Kind = unix.IN_CREATE | unix.IN_MOVED_TO
	// Removed means that a name was deleted from the directory, or moved out of it.
	Removed Kind = unix.IN_DELETE | unix.IN_MOVED_FROM
	// Unwatched means that the watch has ended, because the directory was deleted or
	// its file system was unmounted.
	Unwatched Kind = unix.IN_IGNORED
	// Overflow means that the queue was full and the kernel dropped events. It belongs
	// to no watch, so every watched directory must be scanned again.
	Overflow Kind = unix.IN_Q_OVERFLOW
)

// Event is one change that the kernel reports.
type Event struct {
	Kind  Kind
	Watch WatchID
	// Name and IsDir describe the directory entry that was added or removed.
	Name  string
	IsDir bool
}

// parseEvents decodes the result of one read, which always holds whole records. It
// skips IN_UNMOUNT, because IN_IGNORED always follows that.
func parseEvents(records []byte) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		// struct inotify_event has four 32-bit fields (wd, mask, cookie, len), and then
		// len bytes that hold the name and its NUL padding.
		for rest := records; len(rest) > 0; {
			mask := binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			event := Event{
				Kind:  kindOf(mask),
				Watch: WatchID(binary.NativeEndian.Uint32(rest)),
				Name:  unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]),
				IsDir: mask&unix.IN_ISDIR != 0,
			}
			rest = rest[end:]
			if event.Kind != 0 && !yield(event) {
				return
			}
		}
	}
}

func kindOf(mask uint32) Kind {
	for _, kind := range [...]Kind{Overflow, Unwatched, Added, Removed} {
		if Kind(mask)&kind != 0 {
			return kind
		}
	}
	return 0
}
