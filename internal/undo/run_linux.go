package undo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Run is a run's log, replayed.
type Run struct {
	Header
	// Incomplete says that the recording stopped before the run did.
	Incomplete bool

	store      Store
	dir, saved *os.File
	// log is nil unless the run is locked. buffer holds the records that are not written yet.
	log    *os.File
	buffer []byte
	tree   *tree
	disk   disk
	// ended is the time after which no change is the run's, or zero. lastBeat is the log's modification time.
	ended, lastBeat int64
	sealed          bool
}

// load replays the log in a run's directory, and takes over the directory.
func load(store Store, dir *os.File, locked bool) (*Run, error) {
	r := &Run{store: store, dir: dir, tree: newTree()}
	r.disk = disk{tree: r.tree, dirs: map[*node]int{}}
	if err := r.read(locked); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Run) read(locked bool) error {
	flags := unix.O_RDONLY
	if locked {
		flags = unix.O_RDWR | unix.O_APPEND
	}
	log, err := entry{int(r.dir.Fd()), logName}.open(flags)
	if errors.Is(err, unix.ENOENT) {
		// The directory has no links left if it was removed while this process waited for its lock.
		if stat, statErr := (entry{int(r.dir.Fd()), "."}).stat(); statErr == nil && stat.Nlink > 0 {
			return errNoHeader
		}
	}
	if err != nil {
		return err
	} else if locked {
		r.log = log
	} else {
		defer log.Close()
	}
	info, err := log.Stat()
	if err != nil {
		return err
	}
	r.Incomplete, r.lastBeat = info.Mode().Perm() == incompleteMode, info.ModTime().UnixNano()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(log, data); err != nil {
		return err
	}
	var start int
	if r.Header, start, err = parseHeader(data); err != nil {
		return err
	}
	if r.saved, err = (entry{int(r.dir.Fd()), savedDir}).open(unix.O_RDONLY | unix.O_DIRECTORY); err != nil {
		return err
	}
	size, err := r.replay(data[start:])
	if err == nil && locked && start+size < len(data) {
		err = log.Truncate(int64(start + size))
	}
	return err
}

// replay returns the size of the complete records.
func (r *Run) replay(data []byte) (size int, err error) {
	var announced record
	for {
		next, length, err := readRecord(data[size:])
		if err != nil {
			return 0, err
		} else if length == 0 {
			break
		}
		if size += length; announced.op != 0 && next.op != opFailed {
			err = r.apply(&announced)
		}
		if announced = (record{}); next.op.changesNames() {
			announced = next
		} else if err == nil && next.op != opFailed {
			err = r.apply(&next)
		}
		if err != nil {
			return 0, err
		}
	}
	// If a crash followed the last record, only the file system can say whether the change was made.
	if announced.op != 0 && r.happened(&announced) {
		r.buffer = (&record{op: opConfirmed}).appendTo(r.buffer)
		return size, r.apply(&announced)
	} else if announced.op != 0 {
		r.buffer = (&record{op: opFailed}).appendTo(r.buffer)
	}
	return size, nil
}

func (r *Run) happened(rec *record) bool {
	defer r.disk.close()
	n, other := r.tree.node(rec.id), r.tree.node(rec.other)
	switch {
	case rec.op == opCreated:
		return true // a file that is missing needs no removal
	case n == nil || other == nil:
		return false
	case rec.op == opExchanged:
		_, stat, err := r.disk.look(other.now)
		return err == nil && stat.Ino == uint64(rec.number)
	case !n.now.exists():
		return r.disk.has(place{other, rec.text})
	}
	return !r.disk.has(n.now)
}

func (r *Run) apply(rec *record) error {
	switch rec.op {
	case opEnded:
		r.ended = rec.number
	case opSealed:
		r.sealed = true
		r.markFinal()
	case opConfirmed, opFailed:
	default:
		return r.tree.apply(rec)
	}
	return nil
}

func (r *Run) markFinal() {
	for n := range r.tree.all {
		n.final = n.now
	}
}

// add applies a record that this process has made, and holds it for the next flush.
func (r *Run) add(rec record) {
	if r.buffer = rec.appendTo(r.buffer); rec.op.changesNames() {
		r.buffer = (&record{op: opConfirmed}).appendTo(r.buffer)
	}
	if err := r.apply(&rec); err != nil {
		panic(fmt.Sprintf("undo: invalid record %+v", rec))
	}
}

// logError says that the log cannot be written, after which nothing more may be changed.
type logError struct{ error }

func (r *Run) flush() error {
	if len(r.buffer) == 0 {
		return nil
	}
	n, err := r.log.Write(r.buffer)
	if r.buffer = r.buffer[:copy(r.buffer, r.buffer[n:])]; err != nil {
		return logError{fmt.Errorf("cannot write to %s: %w", r.store.Dir, reason(err))}
	}
	return nil
}

func (r *Run) savedEntry(n *node) entry { return entry{int(r.saved.Fd()), savedName(n)} }

// Running reports whether the run may still be changing files.
func (r *Run) Running() bool { return !r.sealed }

// Expires returns the time until which the run is kept, once it has ended.
func (r *Run) Expires() time.Time { return time.Unix(0, r.ended).Add(r.Keep) }

// Close releases the run.
func (r *Run) Close() {
	r.disk.close()
	r.log.Close()
	r.saved.Close()
	r.dir.Close()
}
