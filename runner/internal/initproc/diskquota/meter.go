// Package diskquota enforces quota.disk in the sandbox's init.
//
// The write broker sees each entry that is created or removed, but no write(2). So a meter keeps a
// read-only descriptor of each file that was opened for writing, and samples its size until the last
// writer is gone. Its work depends on the number of those files, and not on the size of the tree.
//
// Undo needs to know when the last writer is gone too, so a meter can run without a limit.
package diskquota

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
)

const (
	// interval is the time between two samples.
	interval = 10 * time.Millisecond
	// spareDescriptors are left to the rest of init.
	spareDescriptors = 128
)

// Meter adds up what a run has added to the disk, less what it has freed. It is a [broker.Observer].
type Meter struct {
	// limit is zero if the meter only serves its listener, which is otherwise optional.
	limit    int64
	listener Listener
	proc     watchdog.Proc
	// maxOpen bounds the descriptors that the meter holds.
	maxOpen int
	// wake tells the sampler that there is something to sample.
	wake     chan struct{}
	finished chan struct{}

	mu   sync.Mutex
	used int64
	// refused says that a call failed because it would have exceeded the limit.
	refused bool
	// fault is why a file could not be sampled.
	fault error
	open  map[fileat.Inode]*openFile
	// changing is the file whose change is under way. It stays open until the change is over.
	changing fileat.Inode
	// unwatched is the size of that file, if the change deletes it and nothing else will notice.
	unwatched int64
	// sizeBefore is its size, if the change is to its content or its attributes.
	sizeBefore int64
	// dirs has the last known size of the directories whose entries have changed.
	dirs        map[fileat.Inode]int64
	fileSystems map[uint64]fileSystem
	deleted     deletedFiles
}

// Listener is told of the files that have writers.
type Listener interface {
	// Opened is called for a change that opens a file for writing, after the other observers. The meter
	// keeps fd open until it has called Closed.
	Opened(stat *unix.Stat_t, fd int)
	// Closed is called with the file's last state, when it has no writer left.
	Closed(stat *unix.Stat_t, fd int)
}

// openFile is a file that may still have a writer.
type openFile struct {
	inode fileat.Inode
	fd    int
	// opened is when it was last opened for writing.
	opened time.Time
	// size is what the file was last counted as.
	size int64
}

// New returns a meter with a limit in bytes.
func New(limit int64, proc watchdog.Proc, listener Listener, warn func(string)) *Meter {
	descriptors := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors)
	return &Meter{
		limit: limit, listener: listener, proc: proc, maxOpen: max(int(min(descriptors.Cur, 1<<20))-spareDescriptors, 16),
		wake: make(chan struct{}, 1), finished: make(chan struct{}),
		open: map[fileat.Inode]*openFile{}, dirs: map[fileat.Inode]int64{}, fileSystems: map[uint64]fileSystem{},
		deleted: deletedFiles{events: -1, sizes: map[int32]int64{}, warn: warn},
	}
}

// ErrExceeded says that the run has added more than it may.
var ErrExceeded = errors.New("the disk quota is exceeded")

// Watch samples until [Meter.Finish] is called, or until the run must be stopped, which is an error. Its
// goroutine must end when it returns.
func (m *Meter) Watch() error {
	// inotify takes only paths. With /proc as the working directory, self/fd/N names a descriptor.
	runtime.LockOSThread()
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Fchdir(int(m.proc))); err != nil {
		return fmt.Errorf("cannot sample the files that are open for writing: %w", err)
	}
	for busy, finished := false, false; !finished; {
		if !busy {
			select {
			case <-m.wake:
			case <-m.finished:
			}
		}
		select {
		case <-time.After(interval):
		case <-m.finished:
			finished = true
		}
		var err error
		if busy, err = m.takeSample(); err != nil {
			return err
		}
	}
	return nil
}

// Finish has Watch take a last sample and return.
func (m *Meter) Finish() { close(m.finished) }

// takeSample reports whether any file can still grow.
func (m *Meter) takeSample() (busy bool, err error) {
	m.mu.Lock()
	files := slices.Collect(maps.Values(m.open))
	m.mu.Unlock()
	// The broker must not wait for the whole sample, so the lock is taken for one file at a time.
	scan := &writerScan{proc: m.proc}
	for _, file := range files {
		m.mu.Lock()
		m.sample(file, scan)
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.limit == 0 {
		return len(m.open) > 0, nil
	} else if m.fault != nil {
		return false, fmt.Errorf("cannot enforce quota.disk: opening a file to sample it: %w", m.fault)
	} else if m.refused || !m.hasRoomFor(0) {
		return false, ErrExceeded
	}
	return len(m.open) > 0, nil
}

// hasRoomFor reports whether the run may add so many bytes. Before it says no, it looks for space that was freed.
func (m *Meter) hasRoomFor(bytes int64) bool {
	if bytes > m.limit-m.used {
		m.sampleAll()
		m.used -= m.deleted.collect()
	}
	return bytes <= m.limit-m.used
}

func (m *Meter) sampleAll() {
	scan := &writerScan{proc: m.proc}
	for _, file := range m.open {
		m.sample(file, scan)
	}
}

// sample counts a file's growth, and lets go of the file if it can grow no more.
func (m *Meter) sample(file *openFile, scan *writerScan) {
	if m.open[file.inode] != file {
		return
	}
	fs := m.fileSystems[file.inode.Device]
	// The size is read afterwards, so that it includes the last write.
	closed := file.inode != m.changing && !hasWriter(file, fs, scan)
	var stat unix.Stat_t
	err := unix.Fstat(file.fd, &stat)
	if err == nil {
		size := fs.sizeOf(&stat)
		m.used, file.size = m.used+size-file.size, size
	}
	if !closed {
		return
	}
	if err == nil && m.listener != nil {
		m.listener.Closed(&stat, file.fd)
	}
	if err == nil && stat.Nlink == 0 && m.limit > 0 {
		m.used -= m.deleted.addOpen(file.fd, file.size)
	}
	unix.Close(file.fd)
	delete(m.open, file.inode)
}

func (m *Meter) wakeSampler() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}
