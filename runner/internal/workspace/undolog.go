package workspace

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/staging"
)

// Recover finishes what killed runs have left. It can change the user's files, so it comes before the policy
// is resolved. It starts to remove the runs that can no longer be undone, and wait waits for that.
func Recover(stateDir string, warn func(string)) (wait func()) {
	staging.Recover(stateDir, warn)
	expire, done := undo.StoreIn(stateDir).Tidy(), make(chan struct{})
	go func() { expire(); close(done) }()
	return func() { <-done }
}

// UndoLog is the supervisor's side of the log in which init records a run's changes. Its methods accept nil.
type UndoLog struct {
	header      *undo.Header
	store       undo.Store
	descriptors protocol.Descriptors
}

// OpenUndoLog opens what init needs. Init creates the log when the first change is made.
func OpenUndoLog(stateDir string, header *undo.Header) (*UndoLog, error) {
	l := &UndoLog{header: header, store: undo.StoreIn(stateDir)}
	store, root, err := l.store.Descriptors()
	if err != nil {
		return nil, fmt.Errorf("cannot keep what the run changes: %w; set XDG_STATE_HOME to a directory that can be written, or remove the undo block", err)
	}
	l.descriptors = protocol.Descriptors{{Name: protocol.UndoStore, FD: store}, {Name: protocol.UndoRoot, FD: root}}
	return l, nil
}

// Header returns the run's header, for init.
func (l *UndoLog) Header() *undo.Header {
	if l == nil {
		return nil
	}
	return l.header
}

// Descriptors returns the directories, for init.
func (l *UndoLog) Descriptors() protocol.Descriptors {
	if l == nil {
		return nil
	}
	return l.descriptors
}

// Close seals the log. The workload must have ended.
func (l *UndoLog) Close(warn func(string)) {
	if l == nil {
		return
	}
	for _, descriptor := range l.descriptors {
		unix.Close(descriptor.FD)
	}
	l.Seal(l.header.ID, warn)
}

// Seal seals the log of a run, or of a session's command, of which no process is left.
func (l *UndoLog) Seal(id string, warn func(string)) {
	if err := l.store.Seal(id); err != nil {
		warn(fmt.Sprintf("cannot finish this run's undo log: %v; sbxc undo tries again", err))
	}
}
