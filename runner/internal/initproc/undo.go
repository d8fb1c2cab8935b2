package initproc

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// undoObserver passes the changes to the host's files to a recorder.
type undoObserver struct {
	recorder *undo.Recorder
	warning  sync.WaitGroup
}

// recordUndo adds the recorder to the broker's observers, if the run can be undone.
func (s *session) recordUndo(channel *protocol.Channel, observers []broker.Observer) []broker.Observer {
	if s.launch.Undo == nil {
		return observers
	}
	o := &undoObserver{}
	o.recorder = undo.NewRecorder(undo.RecorderConfig{
		// The broker's working directory is /proc.
		Header: *s.launch.Undo, Store: s.undoStore, Root: s.undoRoot, Proc: ".",
		Namespaced: true, UID: s.launch.UID, GID: s.launch.GID, Privileged: broker.OverridingModes,
		// The report can block on a suspended supervisor, and the broker holds a lock that other sandboxes need.
		Warn: func(message string) {
			o.warning.Go(func() { _ = protocol.Send(channel, &protocol.Report{Warning: message}) })
		},
	})
	s.undo = o
	return append(observers, o)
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

func (o *undoObserver) Before(c *broker.Change) error {
	if c.Region().Backing != policy.BackedByHost {
		return nil
	}
	switch c.Kind {
	case broker.Create:
		o.recorder.Create(c.Path, c.NewType == unix.S_IFDIR, undoFile(c.From))
	case broker.Write:
		o.recorder.Write(undoFile(c.Entry))
	case broker.Alter:
		o.recorder.Alter(undoFile(c.Entry))
	case broker.Remove:
		o.recorder.Remove(undoFile(c.Entry))
	case broker.Move:
		o.recorder.Move(undoFile(c.From), undoFile(c.Entry))
	case broker.Exchange:
		o.recorder.Exchange(undoFile(c.From), undoFile(c.Entry))
	case broker.CreateUnnamed, broker.Allocate:
		// The first has no name yet, and the second was saved when it was opened.
	}
	return nil
}

func (o *undoObserver) After(c *broker.Change, err error) {
	o.recorder.Done(err == nil)
	opens := err == nil && c.Opened >= 0
	switch {
	case c.Kind == broker.Allocate, c.Kind == broker.Remove:
	case c.Region().Backing != policy.BackedByHost, c.Kind == broker.CreateUnnamed:
		o.recorder.Opening("")
	case opens:
		o.recorder.Opening(c.Path)
	// A call that failed may still have given the name a copy of its own.
	case c.Kind == broker.Write, c.Kind == broker.Alter, err == nil && c.NewType != unix.S_IFDIR:
		o.recorder.Left(undoFile(c.Entry), undoFile(c.From))
	}
}

// finish must be called after the broker's last change.
func (o *undoObserver) finish() {
	if o != nil {
		o.recorder.Close()
		o.warning.Wait()
	}
}
