package diskquota

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// counted excludes scratch, which has a quota of its own.
func counted(c *broker.Change) bool { return c.Region().Backing != policy.BackedByScratch }

// deletes reports whether a change takes the last name of the file at its entry.
func deletes(c *broker.Change) bool {
	replaces := c.Kind == broker.Move && c.Exists && fileat.InodeOf(&c.Stat) != fileat.InodeOf(&c.From.Stat)
	return (replaces || c.Kind == broker.Remove) && (c.Stat.Nlink == 1 || c.Type() == unix.S_IFDIR)
}

// Before implements [broker.Observer].
func (m *Meter) Before(c *broker.Change) error {
	if !counted(c) {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch opens := c.Kind == broker.Write || c.Kind == broker.Reopen || c.Kind == broker.CreateUnnamed || c.NewType == unix.S_IFREG; {
	case c.Kind == broker.Allocate && m.limit > 0:
		// The range may include what the file has already.
		if growth := c.Length - m.fileSystemOf(&c.Stat, c.Opened).sizeOf(&c.Stat); !m.hasRoomFor(growth) {
			m.refused = true
			m.wakeSampler()
			return unix.EDQUOT
		}
	case opens && len(m.open) >= m.maxOpen:
		if m.sampleAll(); len(m.open) >= m.maxOpen && m.limit > 0 {
			return unix.ENFILE
		}
	case deletes(c):
		m.prepareDeletion(c.Entry)
	}
	if c.Exists {
		m.changing = fileat.InodeOf(&c.Stat)
	}
	// The sampler may have counted some writes, and let go of the file, since the broker looked at it.
	if m.limit > 0 && m.open[m.changing] == nil {
		switch stat := c.Stat; c.Kind {
		case broker.Write, broker.Alter:
			m.sizeBefore = m.currentSize(c.Entry)
		case broker.Reopen:
			_ = unix.Fstat(c.Opened, &stat)
			m.sizeBefore = m.fileSystemOf(&stat, c.Opened).sizeOf(&stat)
		}
	}
	return nil
}

func (m *Meter) currentSize(entry *broker.Entry) int64 {
	stat := entry.Stat
	_ = unix.Fstatat(entry.Dir, entry.Base, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return m.fileSystemOf(&stat, entry.Dir).sizeOf(&stat)
}

func (m *Meter) prepareDeletion(entry *broker.Entry) {
	id := fileat.InodeOf(&entry.Stat)
	// The meter's descriptor must not keep the file on the disk, nor make NFS rename it.
	if file := m.open[id]; file != nil {
		if m.sample(file, &writerScan{proc: m.proc}); m.open[id] != nil {
			return
		}
	}
	if m.limit == 0 {
		return
	}
	size := m.currentSize(entry)
	if entry.Type() != unix.S_IFREG {
		m.unwatched = size
	} else if freed, ok := m.deleted.addEntry(entry, size); ok {
		m.used -= freed
	} else {
		m.unwatched = size
	}
}

// After implements [broker.Observer].
func (m *Meter) After(c *broker.Change, err error) {
	if !counted(c) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.count(c)
	}
	m.changing, m.unwatched = fileat.Inode{}, 0
	if len(m.open) > 0 || m.limit > 0 && m.used > m.limit {
		m.wakeSampler()
	}
}

func (m *Meter) count(c *broker.Change) {
	switch {
	case c.Kind == broker.Allocate, m.limit == 0 && c.Opened < 0:
	case c.Kind == broker.Write, c.Kind == broker.Reopen, c.Kind == broker.Alter:
		m.countChanged(c)
	// A new file counts as more than its entry takes, so its directory is not looked at.
	case c.Opened >= 0:
		var stat unix.Stat_t
		if unix.Fstat(c.Opened, &stat) == nil {
			m.track(c, &stat, 0)
		}
	case c.Kind == broker.Create && c.From == nil && c.NewType != unix.S_IFREG:
		var stat unix.Stat_t
		if m.used += minSize; c.NewType == unix.S_IFDIR && unix.Fstatat(c.Dir, c.Base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			m.dirs[fileat.InodeOf(&stat)] = minSize
		}
	case c.Kind == broker.Create && c.From == nil:
		// mknod has made a file, or else an open file has got its first name.
		var stat unix.Stat_t
		if unix.Fstatat(c.Dir, c.Base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && m.open[fileat.InodeOf(&stat)] == nil {
			m.used += m.fileSystemOf(&stat, c.Dir).sizeOf(&stat)
		}
	default:
		if size, known := m.dirs[m.changing]; known && deletes(c) {
			m.unwatched = size
			delete(m.dirs, m.changing)
		}
		m.used -= m.unwatched
		m.countDirectory(c.Dir)
	}
}

// countChanged counts a change to an existing file.
func (m *Meter) countChanged(c *broker.Change) {
	var stat unix.Stat_t
	if c.Opened >= 0 && unix.Fstat(c.Opened, &stat) != nil || c.Opened < 0 && unix.Fstatat(c.Dir, c.Base, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	id, before := fileat.InodeOf(&stat), m.sizeBefore
	if file := m.open[id]; file != nil {
		if file.opened = time.Now(); c.Opened >= 0 && m.listener != nil {
			m.listener.Opened(&stat, file.fd)
		}
		return
	}
	// The broker has given the name a copy of a file that has other names.
	if id != m.changing && c.Stat.Nlink > 1 && c.Type() != unix.S_IFDIR {
		before = 0
	}
	if c.Opened >= 0 {
		m.track(c, &stat, before)
		return
	}
	growth := m.fileSystemOf(&stat, c.Dir).sizeOf(&stat) - before
	if m.used += growth; m.dirs[id] != 0 {
		m.dirs[id] += growth
	}
}

// countDirectory counts the growth of a directory, which on most file systems outlasts its entries.
func (m *Meter) countDirectory(fd int) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return
	}
	id, size := fileat.InodeOf(&stat), m.fileSystemOf(&stat, fd).sizeOf(&stat)
	if before, known := m.dirs[id]; known {
		m.used += size - before
	}
	m.dirs[id] = size
}

// track starts to sample the file that a change has opened. before is what it counted as until now.
func (m *Meter) track(c *broker.Change, stat *unix.Stat_t, before int64) {
	if m.limit == 0 && len(m.open) >= m.maxOpen {
		return
	}
	// A descriptor for writing would keep the file from being executed, and one with O_PATH takes no lease.
	flags := unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC
	if c.Review != nil {
		// The broker takes a write lease on the file of a draft, which any reader would prevent.
		flags = unix.O_PATH | unix.O_CLOEXEC
	}
	file := &openFile{inode: fileat.InodeOf(stat), size: m.fileSystemOf(stat, c.Opened).sizeOf(stat), opened: time.Now()}
	link := "self/fd/" + strconv.Itoa(c.Opened)
	open := func() (err error) { file.fd, err = unix.Open(link, flags, 0); return err }
	err := open()
	if errors.Is(err, unix.EACCES) {
		err = broker.OverridingModes(open)
	}
	if err != nil {
		file.fd, err = unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if m.used += file.size - before; err != nil {
		m.fault = err
		m.wakeSampler()
		return
	}
	if m.open[file.inode] = file; m.listener != nil {
		m.listener.Opened(stat, file.fd)
	}
}
