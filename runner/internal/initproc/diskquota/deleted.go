package diskquota

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// collectInterval is the number of deletions after which the events are read, well before their queue is full.
const collectInterval = 256

// deletedFiles holds the files that have lost their last name. A reader, which the broker never sees, keeps
// such a file on the disk. The kernel removes an inotify watch when the file is really gone.
type deletedFiles struct {
	// events is an inotify instance, or -1 until one is needed.
	events int
	// sizes has the size of each file by its watch.
	sizes map[int32]int64
	added int
	// warn is nil once it has been called.
	warn func(string)
}

// add watches a file by a path. It returns the bytes that are free now.
func (d *deletedFiles) add(path string, flags uint32, size int64) (freed int64, err error) {
	if d.events < 0 {
		if d.events, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return 0, err
		}
	}
	watch, err := unix.InotifyAddWatch(d.events, path, unix.IN_DELETE_SELF|flags)
	if err != nil {
		return 0, err
	}
	d.sizes[int32(watch)] = size
	if d.added++; d.added%collectInterval == 0 {
		return d.collect(), nil
	}
	return 0, nil
}

// addEntry watches an entry that is about to be removed. If that fails, the file counts as freed once it is removed.
func (d *deletedFiles) addEntry(entry *broker.Entry, size int64) (freed int64, ok bool) {
	// The broker's working directory is /proc.
	path := "self/fd/" + strconv.Itoa(entry.Dir) + "/" + entry.Base
	add := func() (err error) { freed, err = d.add(path, unix.IN_DONT_FOLLOW, size); return err }
	err := add()
	if errors.Is(err, unix.EACCES) {
		err = broker.OverridingModes(add)
	}
	d.noteFailure(err)
	return freed, err == nil
}

// addOpen watches a deleted file by a descriptor. If that fails, the file counts as freed.
func (d *deletedFiles) addOpen(fd int, size int64) (freed int64) {
	freed, err := d.add("self/fd/"+strconv.Itoa(fd), 0, size)
	if d.noteFailure(err); err != nil {
		return size
	}
	return freed
}

func (d *deletedFiles) noteFailure(err error) {
	if d.warn != nil && (errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENOSPC)) {
		// The warning can block on a suspended supervisor.
		go d.warn(fmt.Sprintf("quota.disk does not count deleted files that are still being read, because inotify failed (%v); raise fs.inotify.max_user_instances and max_user_watches", err))
		d.warn = nil
	}
}

// collect returns the bytes that were freed since the last call.
func (d *deletedFiles) collect() (freed int64) {
	var buffer [256 * unix.SizeofInotifyEvent]byte
	for len(d.sizes) > 0 {
		n, _ := unix.Read(d.events, buffer[:])
		if n <= 0 {
			break
		}
		// An event about the watched file itself has no name.
		for events := buffer[:n]; len(events) > 0; events = events[unix.SizeofInotifyEvent:] {
			watch := int32(binary.NativeEndian.Uint32(events))
			freed += d.sizes[watch]
			delete(d.sizes, watch)
		}
	}
	return freed
}
