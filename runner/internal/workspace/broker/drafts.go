package broker

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// A write to an open file never reaches the broker. So where the content of a file has to be judged, the
// caller gets a draft: a file in memory, which the broker copies to the real one whenever it is acceptable.
// The broker looks at its drafts before each call, and every few milliseconds. Between those times it holds
// a lease on the real file, so that whoever opens it waits for the latest content.

const (
	maxDrafts = 64
	// maxDraftSize is how much of a draft is read. Review refuses one that is this large.
	maxDraftSize = 8 << 20
)

// Review judges the content that is to replace the old content of the file at a path.
type Review func(abs string, old, content []byte) error

type draft struct {
	real, memory *os.File
	inode        fileat.Inode
	review       Review
	// created says that the real file was made for this draft, and goes if the draft is refused.
	created bool
	// seen is the content that was last judged, and problem the outcome.
	seen    []byte
	problem error
}

// draftFlags returns the flags with which to open the real file of a draft.
func draftFlags(flags int) int {
	return flags&^(unix.O_ACCMODE|unix.O_TRUNC|unix.O_APPEND|unix.O_DIRECT) | unix.O_RDWR
}

// applyOpen makes a change that opens a file, and gives the caller a draft if an observer asks for one.
func (c *call) applyOpen(change *Change, flags int, open func(flags int) reply) reply {
	b := c.broker
	r := c.applyChange(change, func() reply {
		if change.Review == nil {
			return b.notePassed(open(flags), flags)
		} else if len(b.drafts) == maxDrafts {
			return result(unix.ENFILE)
		}
		return open(draftFlags(flags))
	})
	if change.Review == nil || r.kind != replyFile {
		return r
	}
	d := &draft{real: os.NewFile(uintptr(r.fd), change.Path), review: change.Review, created: change.Kind == Create}
	fd, err := d.open(flags)
	if err != nil {
		d.close()
		return result(err)
	}
	b.drafts = append(b.drafts, d)
	return opened(fd, nil, flags)
}

// open makes the file in memory, and returns the caller's descriptor for it.
func (d *draft) open(flags int) (int, error) {
	fd, err := unix.MemfdCreate(path.Base(d.real.Name()), unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	d.memory = os.NewFile(uintptr(fd), d.real.Name())
	var stat unix.Stat_t
	if d.seen, err = readDraft(d.real); err == nil {
		_, err = d.memory.Write(d.seen)
	}
	if err = errors.Join(err, unix.Fstat(fd, &stat)); err != nil {
		return -1, err
	}
	d.inode = fileat.InodeOf(&stat)
	if fd, err = unix.Open(ownPath(fd), flags&(unix.O_ACCMODE|unix.O_TRUNC|unix.O_APPEND|unix.O_NONBLOCK)|unix.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	// This lock lasts until the last copy of the descriptor is closed. It is far from any byte that the caller would lock.
	lock := closeMarker(unix.F_WRLCK)
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		lock.Type = unix.F_RDLCK
	}
	_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, lock)
	return fd, nil
}

func closeMarker(kind int16) *unix.Flock_t { return &unix.Flock_t{Type: kind, Start: 1 << 62, Len: 1} }

func (d *draft) isOpen() bool {
	lock := closeMarker(unix.F_WRLCK)
	return unix.FcntlFlock(d.memory.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}

func (d *draft) close() {
	d.real.Close()
	if d.memory != nil {
		d.memory.Close()
	}
}

func readDraft(file *os.File) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(file, 0, maxDraftSize))
}

// lease takes or gives up the lease. Taking it fails while someone else has the file open.
func (d *draft) lease(kind int) {
	if _, err := unix.FcntlInt(d.real.Fd(), unix.F_SETLEASE, kind); err == nil && kind != unix.F_UNLCK {
		_, _ = unix.FcntlInt(d.real.Fd(), unix.F_SETOWN, 0)
	}
}

// path returns the real file's present path, or "" if it has none.
func (d *draft) path() string {
	abs, err := fileat.Readlink(cwd, ownPath(int(d.real.Fd())))
	var stat unix.Stat_t
	if err != nil || strings.HasSuffix(abs, " (deleted)") && (unix.Fstat(int(d.real.Fd()), &stat) != nil || stat.Nlink == 0) {
		return ""
	}
	return abs
}

// publishDrafts brings the real files up to date. With last set, it ends every draft.
func (b *Broker) publishDrafts(last bool) error {
	for i := 0; i < len(b.drafts); i++ {
		d := b.drafts[i]
		lease, _ := unix.FcntlInt(d.real.Fd(), unix.F_GETLEASE, 0)
		ended := last || !d.isOpen()
		content, err := readDraft(d.memory)
		// A file that was only just truncated keeps its old content, in case the new is refused.
		if err == nil && !bytes.Equal(content, d.seen) && (len(content) > 0 || ended) {
			if err := b.locked(unix.LOCK_EX, func() { d.publish(content) }); err != nil {
				return err
			}
		}
		if lease != unix.F_WRLCK {
			// Someone is waiting to open the file.
			d.lease(unix.F_UNLCK)
		}
		if !ended {
			continue
		}
		if refused, ok := errors.AsType[*protocol.Refused](d.problem); ok {
			if b.Refused(0, refused); d.created {
				if err := b.locked(unix.LOCK_EX, func() { b.discard(d.path()) }); err != nil {
					return err
				}
			}
		}
		d.close()
		b.drafts = slices.Delete(b.drafts, i, i+1)
		i--
	}
	return nil
}

func (d *draft) publish(content []byte) {
	d.seen, d.problem = content, nil
	abs := d.path()
	old, err := readDraft(d.real)
	if abs == "" || err != nil {
		return
	} else if d.problem = d.review(abs, old, content); d.problem != nil {
		return
	}
	// Old and new content must never be mixed, nor a part of the new be left.
	if err = d.real.Truncate(0); err == nil {
		_, err = d.real.WriteAt(content, 0)
	}
	if err != nil {
		_ = d.real.Truncate(0)
		d.problem = &protocol.Refused{Verb: policy.Write, Path: abs, Reason: "it could not be written: " + err.Error()}
	}
}

func (b *Broker) discard(abs string) {
	if abs == "" {
		return
	}
	if dir, err := hostpath.Open(b.Twin, "."+path.Dir(abs), unix.O_PATH|unix.O_DIRECTORY); err == nil {
		_ = unix.Unlinkat(dir, path.Base(abs), 0)
		unix.Close(dir)
	}
}

func (b *Broker) leaseDrafts(kind int) {
	for _, d := range b.drafts {
		d.lease(kind)
	}
}
