// Package broker decides each change to a guarded grant before it happens.
//
// The workload sees such a grant through a read-only mount. A seccomp filter sends the system calls that
// change files to the broker, a thread of init. It copies the call's arguments once, resolves the path,
// asks package rules about the real name, and makes the change itself in a writable twin of the tree.
// It lets every other call continue, which is safe: if the workload then swaps the path, the mount refuses.
//
// One thread makes all the changes, so that nothing the workload does can come between a decision and its change.
package broker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// The watcher may be this many bytes of events behind, which is checked once in so many calls.
const maxBacklog, backlogInterval = 16 << 10, 64

// pollInterval is how often the broker looks at its unfinished work while no call arrives.
const pollInterval = 2 * time.Millisecond

// Config is what a broker works with.
type Config struct {
	Rules    *rules.Rules
	Brokered map[*policy.Region]bool
	// Twin is open on the writable copy of the tree, and Proc on the sandbox's /proc.
	Twin, Proc int
	// Lock is open on a file that the user's other brokers lock too, or is -1.
	Lock int
	// FileSize is quota.file_size, or zero.
	FileSize uint64
	// Staged says that the grants are overlays.
	Staged bool
	// ServerRoot is set if the calls come from a file server, and not from the workload. It is the
	// directory at which that server sees the sandbox's tree.
	ServerRoot string
	// ServesInodes says that the server has one descriptor for all the names of a file, so that a call does not show which was meant.
	ServesInodes bool
	// CatchUp waits until the watcher has at most so many bytes of events left.
	CatchUp func(backlog int)
	// Refused gets the thread that asked for the change, or zero if that is unknown.
	Refused func(tid int, refused *protocol.Refused)
	// Observers are told of each change in this order.
	Observers []Observer
}

// Broker serves the processes that one thread of init starts.
type Broker struct {
	Config
	listener listener
	// starter is that thread, whose own calls are never brokered.
	starter int
	// twinMounts are the mount ids of the brokered regions in the twin.
	twinMounts map[uint64]bool

	// busy is held while a call is handled. The fields below belong to the broker's thread.
	busy  sync.Mutex
	calls int
	// chrooted says that some process may have a root directory of its own.
	chrooted bool
	umasks   umasks
	// textBuffer has room for a path, and for the read that finds it too long.
	textBuffer [2 * unix.PathMax]byte
	// ownLinks holds the files whose hard links this run made.
	ownLinks map[fileat.Inode]bool
	// linkedAs has the latest name that each of those got, for a descriptor that has outlived the first.
	linkedAs map[fileat.Inode]string
	// passedForReading holds the files that an open has created or truncated without becoming a writer. The observers
	// take such a change to be over, so they must be told of later ones through that descriptor.
	passedForReading map[fileat.Inode]bool
	// undelivered holds each thread's last reply, if a signal kept it from arriving.
	undelivered map[uint32]*call
	parked      []*call
	drafts      []*draft
}

// Start installs the filter on the calling thread, to which the goroutine stays locked. Every process that
// this thread starts from now on is served. failed is called if the broker cannot go on.
func Start(config Config, failed func(error)) (*Broker, error) {
	runtime.LockOSThread()
	b := &Broker{
		Config: config, starter: unix.Gettid(), twinMounts: map[uint64]bool{}, undelivered: map[uint32]*call{},
		ownLinks: map[fileat.Inode]bool{}, linkedAs: map[fileat.Inode]string{}, passedForReading: map[fileat.Inode]bool{},
	}
	for region := range b.Brokered {
		var stat unix.Statx_t
		if err := unix.Statx(b.Twin, "."+region.Path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat); err != nil {
			return nil, fmt.Errorf("cannot start the write broker: statx %s: %w", region.Path, err)
		}
		b.twinMounts[stat.Mnt_id] = true
	}
	var err error
	if b.listener, err = listen(); err != nil {
		return nil, fmt.Errorf("cannot start the write broker: %w", err)
	}
	go func() { failed(fmt.Errorf("the write broker stopped: %w", b.serve())) }()
	return b, nil
}

// Finish waits for the change that is under way, publishes the drafts, and lets no other change begin.
func (b *Broker) Finish() {
	if b.busy.Lock(); len(b.drafts) == 0 {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if b.prepareThread() == nil {
			_ = b.publishDrafts(true)
		}
	}()
	<-done
}

// prepareThread gives the calling goroutine a thread with its own umask, working directory and capabilities,
// which must never be reused. With /proc as the working directory, self/fd/N names a descriptor in any system call.
func (b *Broker) prepareThread() error {
	runtime.LockOSThread()
	return errors.Join(unix.Unshare(unix.CLONE_FS), unix.Fchdir(b.Proc), setCapabilities(callerCapabilities))
}

func (b *Broker) serve() error {
	if err := b.prepareThread(); err != nil {
		return err
	}
	for {
		if err := b.awaitCall(); err != nil {
			return err
		}
		c := &call{broker: b}
		if err := b.listener.receive(&c.notification); errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return os.NewSyscallError("receiving a call", err)
		}
		if int(c.tid) == b.starter {
			b.listener.answer(c.id, &reply{kind: replyContinue})
			continue
		}
		b.busy.Lock()
		err := b.serveCall(c)
		b.busy.Unlock()
		if err != nil {
			return err
		}
	}
}

// awaitCall attends to the parked calls and the drafts until none is left, or a new call has arrived.
func (b *Broker) awaitCall() error {
	for ready := false; !ready && len(b.parked)+len(b.drafts) > 0; {
		ready = b.listener.poll(pollInterval)
		b.busy.Lock()
		err := errors.Join(b.resumeParked(), b.publishDrafts(false))
		b.leaseDrafts(unix.F_WRLCK)
		b.busy.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) serveCall(c *call) error {
	if b.calls++; b.calls%backlogInterval == 0 {
		b.CatchUp(maxBacklog)
	}
	// Before Linux 5.19 a signal can restart a call that was already carried out.
	if earlier := b.undelivered[c.tid]; earlier != nil {
		repeats := c.repeats(earlier)
		if !repeats && !b.listener.waiting(c.id) {
			// Another signal has come before the paths could be compared, so the reply is still owed.
			return nil
		}
		if delete(b.undelivered, c.tid); repeats {
			earlier.id = c.id
			b.deliver(earlier)
			return nil
		}
		earlier.reply.close()
	}
	if err := b.handleLocked(c); err != nil {
		return err
	}
	if c.waitsFor != nil {
		b.parked = append(b.parked, c)
		return nil
	}
	// The report can block on a suspended supervisor, so it is sent without the lock that other sandboxes need.
	if c.refused != nil {
		b.Refused(int(c.tid), c.refused)
	}
	b.deliver(c)
	return nil
}

// handleLocked keeps two sandboxes on one workspace from undoing each other's decisions.
func (b *Broker) handleLocked(c *call) (err error) {
	if err := b.publishDrafts(false); err != nil {
		return err
	}
	// The broker may open a draft's file itself.
	b.leaseDrafts(unix.F_UNLCK)
	defer b.leaseDrafts(unix.F_WRLCK)
	h := handlers[c.number]
	handle := func() {
		c.unresolved, c.missing, c.twinLink = false, false, ""
		// If the kernel were left to say so, the broker could create the directory for another thread
		// first, and the call would fail with EROFS. The handlers answer EEXIST for the same reason.
		if c.reply = h.handle(c); c.reply == passOn && c.missing {
			c.reply = result(unix.ENOENT)
		}
		c.closeFiles()
	}
	if c.exclusive = c.exclusive || h.exclusive; !c.exclusive {
		err = b.locked(unix.LOCK_SH, handle)
	}
	if c.exclusive && err == nil {
		err = b.locked(unix.LOCK_EX, handle)
	}
	return err
}

func (b *Broker) locked(how int, work func()) error {
	if b.Lock >= 0 {
		err := unix.Flock(b.Lock, how)
		for errors.Is(err, unix.EINTR) {
			err = unix.Flock(b.Lock, how)
		}
		if err != nil {
			return os.NewSyscallError("flock", err)
		}
		defer unix.Flock(b.Lock, unix.LOCK_UN) //nolint:errcheck // unlocking an open file cannot fail
	}
	work()
	return nil
}

func (b *Broker) deliver(c *call) {
	switch {
	case b.listener.answer(c.id, &c.reply):
	case b.listener.killable || c.reply == passOn:
		c.reply.close()
	default:
		b.undelivered[c.tid] = c
	}
}

func (b *Broker) brokers(region *policy.Region) bool { return rules.InBrokered(b.Brokered, region) }
