package initproc

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// undoObserver passes each change to the host's files to a recorder: that of the command which makes it, or else that
// of the run or the session. Its methods that init calls accept nil.
type undoObserver struct {
	config  undo.RecorderConfig
	ownerOf func(tid int) protocol.ProcessID
	warn    func(protocol.ProcessID, string)
	// warned is closed once the latest warning, and so each earlier one, has been sent.
	warned atomic.Pointer[chan struct{}]

	mu sync.Mutex
	// recordings has the run's or the session's under zero.
	recordings map[protocol.ProcessID]*recording
	// current has the change that the broker is making, or made last.
	current *recording
}

type recording struct {
	*undo.Recorder
	// changing is held from Before to After. A command can be killed and reaped between the two.
	changing sync.Mutex
}

// recordUndo adds the recorder to the broker's observers, if the run can be undone.
func (s *session) recordUndo(channel *protocol.Channel, observers []broker.Observer) []broker.Observer {
	if s.launch.Undo == nil {
		return observers
	}
	o := &undoObserver{ownerOf: s.ownerOf, recordings: map[protocol.ProcessID]*recording{}, config: undo.RecorderConfig{
		// The broker's working directory is /proc.
		Header: *s.launch.Undo, Store: s.undoStore, Root: s.undoRoot, Proc: ".",
		Namespaced: true, UID: s.launch.UID, GID: s.launch.GID, Privileged: broker.OverridingModes, Usage: new(undo.Usage),
	}}
	// The report can block on a suspended supervisor, and the broker holds a lock that other sandboxes need.
	o.warn = func(id protocol.ProcessID, message string) {
		sent := make(chan struct{})
		previous := o.warned.Swap(&sent)
		go func() {
			defer close(sent)
			if previous != nil {
				<-*previous
			}
			_ = protocol.Send(channel, &protocol.Report{Process: id, Warning: message})
		}()
	}
	o.add(0, o.config.Header)
	s.undo = o
	return append(observers, o)
}

func (o *undoObserver) add(id protocol.ProcessID, header undo.Header) {
	config := o.config
	config.Header, config.Warn = header, func(message string) { o.warn(id, message) }
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recordings[id] = &recording{Recorder: undo.NewRecorder(config)}
}

// begin gives a command that is about to start a recorder of its own.
func (o *undoObserver) begin(p *protocol.Process) {
	if o != nil && p.Undo.ID != "" {
		header := o.config.Header
		header.ID, header.Program, header.Started, header.Command = p.Undo.ID, p.Undo.Program, time.Now(), true
		o.add(p.ID, header)
	}
}

// end closes the log of a command of which nothing is left.
func (o *undoObserver) end(id protocol.ProcessID) {
	if o == nil || id == 0 {
		return
	}
	o.mu.Lock()
	r := o.recordings[id]
	delete(o.recordings, id)
	o.mu.Unlock()
	if r != nil {
		r.changing.Lock()
		defer r.changing.Unlock()
		r.Close()
	}
}

// enter returns the recording of a thread's command, for one change. A file server makes the changes of every command,
// so its changes are a command's only while no other has a process.
func (o *undoObserver) enter(tid int) *recording {
	id := o.ownerOf(tid)
	o.mu.Lock()
	defer o.mu.Unlock()
	if id == 0 && len(o.recordings) == 2 {
		for each := range o.recordings {
			id = max(id, each)
		}
	}
	if o.current = o.recordings[id]; o.current == nil {
		o.current = o.recordings[0]
	}
	o.current.changing.Lock()
	return o.current
}

func undoFile(e *broker.Entry) *undo.File {
	if e == nil {
		return nil
	}
	f := &undo.File{Path: e.Path, Dir: e.Dir, Name: e.Base}
	if e.Exists {
		f.Stat = &e.Stat
	}
	return f
}

// undoKind returns the kind that a change is recorded as.
func undoKind(c *broker.Change) broker.ChangeKind {
	switch {
	case c.Kind != broker.Reopen:
		return c.Kind
	case c.Dir < 0:
		return broker.CreateUnnamed
	}
	return broker.Write
}

func (o *undoObserver) Before(c *broker.Change) error {
	r := o.enter(c.Caller)
	if c.Region().Backing != policy.BackedByHost {
		return nil
	}
	switch undoKind(c) {
	case broker.Create:
		r.Create(c.Path, c.NewType == unix.S_IFDIR, undoFile(c.From))
	case broker.Write:
		r.Write(undoFile(c.Entry))
	case broker.Alter:
		r.Alter(undoFile(c.Entry))
	case broker.Remove:
		r.Remove(undoFile(c.Entry))
	case broker.Move:
		r.Move(undoFile(c.From), undoFile(c.Entry))
	case broker.Exchange:
		r.Exchange(undoFile(c.From), undoFile(c.Entry))
	case broker.CreateUnnamed, broker.Reopen, broker.Allocate:
		// The first two have no name, and the last was saved when it was opened.
	}
	return nil
}

func (o *undoObserver) After(c *broker.Change, err error) {
	r := o.current
	defer r.changing.Unlock()
	r.Done(err == nil)
	kind, opens := undoKind(c), err == nil && c.Opened >= 0
	switch {
	case kind == broker.Allocate, kind == broker.Remove:
	case c.Region().Backing != policy.BackedByHost, kind == broker.CreateUnnamed:
		r.Opening("")
	case opens:
		r.Opening(c.Path)
	// A call that failed may still have given the name a copy of its own.
	case kind == broker.Write, kind == broker.Alter, err == nil && c.NewType != unix.S_IFDIR:
		r.Left(undoFile(c.Entry), undoFile(c.From))
	}
}

// Opened is called on the broker's thread, after [undoObserver.After].
func (o *undoObserver) Opened(stat *unix.Stat_t, fd int) { o.current.Opened(stat, fd) }

// Closed tells every recorder. Those that have not opened the file ignore it.
func (o *undoObserver) Closed(stat *unix.Stat_t, fd int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.recordings {
		r.Closed(stat, fd)
	}
}

// finish must be called after the broker's last change.
func (o *undoObserver) finish() {
	if o == nil {
		return
	}
	o.mu.Lock()
	for _, r := range o.recordings {
		r.Close()
	}
	clear(o.recordings)
	o.mu.Unlock()
	o.flushWarnings()
}

// flushWarnings waits until the warnings so far have been sent, so that a command's result has its own.
func (o *undoObserver) flushWarnings() {
	if o == nil {
		return
	}
	if sent := o.warned.Load(); sent != nil {
		<-*sent
	}
}
