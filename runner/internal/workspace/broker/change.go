package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// ChangeKind says what a change does to its entry.
type ChangeKind uint8

// The kinds of change.
const (
	// Create adds the entry. With From set, it is a hard link to that file.
	Create ChangeKind = iota
	// CreateUnnamed opens a file with O_TMPFILE in the directory that is the entry.
	CreateUnnamed
	// Write opens an existing regular file for writing, or truncates it.
	Write
	// Alter changes the mode, the owner, the times or the extended attributes.
	Alter
	// Remove deletes the entry.
	Remove
	// Move renames From to the entry, which it may replace.
	Move
	// Exchange swaps From and the entry.
	Exchange
	// Allocate reserves Length bytes in the file that is open as Opened. The entry has no Dir, and the
	// kernel makes the change after the observers have been told.
	Allocate
	// Reopen opens a file for writing through a descriptor that leads to it already, and so needs no decision. The entry has
	// no Dir if the file has no name. In [Observer.Before] the file is open as Opened.
	Reopen
)

// ByName reports whether a change of this kind is made to a directory entry.
func (k ChangeKind) ByName() bool { return k != CreateUnnamed && k != Allocate && k != Reopen }

// Entry is a directory entry as it was before a change.
type Entry struct {
	rules.Position
	// Dir is open with O_PATH on the parent in the twin, until the change is over.
	Dir  int
	Base string
	// Stat is set if Exists is.
	Exists bool
	Stat   unix.Stat_t
}

// Type returns the S_IFMT bits of the entry's mode.
func (e *Entry) Type() uint32 { return e.Stat.Mode & unix.S_IFMT }

// Change is a change that the rules allow. The kernel may still fail it.
type Change struct {
	Kind ChangeKind
	// Caller is the thread that asks for the change.
	Caller int
	*Entry
	From *Entry
	// NewType is the file type that a Create makes.
	NewType uint32
	// Linked says that a Create is a hard link, to From or to a file that has no name.
	Linked bool
	// Target is the content of a new symbolic link.
	Target string
	// Mode has the permissions that a Create asks for, or that an Alter sets if SetsMode is true.
	Mode     uint32
	SetsMode bool
	// Exclusive says that no other sandbox of the user's is making a change. See [ErrNotExclusive].
	Exclusive bool
	// Review can be set by [Observer.Before], to judge what is written to a regular file. A change that
	// does not open the file is then refused.
	Review Review
	// Opened is -1, or in [Observer.After] the descriptor that the caller is about to get.
	Opened int
	Length int64
}

// Observer is told of every change, on the broker's thread.
type Observer interface {
	// Before can fail the call: with EACCES and a report if the error is a [*protocol.Refused], and
	// otherwise with the error's errno. It must not block, but it can return [Wait].
	Before(*Change) error
	// After is called whenever Before has returned nil, with the outcome of the change.
	After(*Change, error)
}

// Gate is an [Observer] whose refusals access(2) reflects.
type Gate interface {
	// MayWrite returns what Before would for opening a regular file, and changes nothing.
	MayWrite(*Entry) error
}

// ErrNotExclusive is the error with which an observer has a call handled afresh, while other sandboxes wait.
var ErrNotExclusive = errors.New("the change must be the only one")

// apply makes a change that opens no file by its name.
func (c *call) apply(change Change, perform func() reply) reply {
	return c.applyChange(&change, func() reply {
		if change.Review != nil {
			return c.refuse(&protocol.Refused{Verb: policy.Write, Path: change.Path, NoEdit: true, Reason: "git's rules let it be changed only by writing to it"})
		}
		return perform()
	})
}

// applyChange makes a change between the calls to the observers.
func (c *call) applyChange(change *Change, perform func() reply) (r reply) {
	change.Caller, change.Exclusive = int(c.tid), c.exclusive
	if change.Kind != Allocate && change.Kind != Reopen {
		change.Opened = -1
	}
	told := 0
	for _, observer := range c.broker.Observers {
		if err := observer.Before(change); err != nil {
			r = c.fail(err)
			break
		}
		told++
	}
	if told == len(c.broker.Observers) {
		r = perform()
	}
	var err error
	if r.kind == replyFile {
		change.Opened = r.fd
	} else if r.errno != 0 {
		err = r.errno
	}
	for _, observer := range c.broker.Observers[:told] {
		observer.After(change, err)
	}
	return r
}

// fail is the reply for an error that may be a refusal.
func (c *call) fail(err error) reply {
	if refused, ok := errors.AsType[*protocol.Refused](err); ok {
		return c.refuse(refused)
	} else if wait, ok := errors.AsType[waitError](err); ok {
		c.waitsFor = wait
		return result(unix.EAGAIN)
	} else if errors.Is(err, ErrNotExclusive) {
		c.exclusive = true
	}
	return result(err)
}
