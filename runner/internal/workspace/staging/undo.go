package staging

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/undo"
)

// KeepForUndo has the changes recorded when they are applied, so that sbxc undo can take them back.
func (a *Area) KeepForUndo(header *undo.Header, warn func(string)) {
	a.undoHeader, a.warn = header, warn
}

// recordUndo records the steps that were carried out, while the old versions are still there as backups. The
// function that it returns seals the record, and must be called after the commit.
func (t *transaction) recordUndo() (seal func()) {
	if t.undoHeader == nil {
		return func() {}
	}
	store := undo.StoreIn(t.dataDir)
	dir, root, err := store.Descriptors()
	if err != nil {
		t.warn(fmt.Sprintf("this run cannot be undone: %v", err))
		return func() {}
	}
	if t.resumed {
		_ = store.Discard(t.undoHeader.ID) // if this fails, the recorder warns
	}
	recorder := undo.NewRecorder(undo.RecorderConfig{Header: *t.undoHeader, Store: dir, Root: root, Proc: "/proc", Warn: t.warn})
	for _, s := range t.steps {
		// State is not undone. What the host has changed since a kill is no longer the run's.
		if s.Applied && s.done && s.Path == s.Shown && (!t.resumed || s.After == nil || s.isOnHost()) {
			t.recordStep(recorder, s)
			recorder.Done(true)
		}
	}
	return func() {
		recorder.Close()
		unix.Close(dir)
		unix.Close(root)
		if err := store.Seal(t.undoHeader.ID); err != nil {
			t.warn(fmt.Sprintf("cannot finish this run's undo log: %v; sbxc undo tries again", err))
		}
	}
}

func (t *transaction) recordStep(recorder *undo.Recorder, s *step) {
	if s.Before == nil {
		recorder.Create(s.Path, s.After.Mode.IsDir(), nil)
		return
	}
	old := &undo.File{Path: s.Path, Source: s.Path, Dir: -1, Stat: &unix.Stat_t{Mode: unix.S_IFDIR, Uid: uint32(unix.Geteuid()), Gid: uint32(unix.Getegid())}}
	if !s.Before.Mode.IsDir() {
		old.Source = t.backupPath(s)
	}
	if s.After != nil || !s.Before.Mode.IsDir() {
		var err error
		if old.Dir, old.Name, err = openParent(old.Source); err == nil {
			defer unix.Close(old.Dir)
			err = unix.Fstatat(old.Dir, old.Name, old.Stat, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			t.warn(fmt.Sprintf("the change to %s cannot be undone: %v", s.Shown, err))
			return
		}
		if old.Stat.Mode&unix.S_IFMT == unix.S_IFREG && old.Stat.Mode&unix.S_IRUSR == 0 {
			// If the file stays unreadable and cannot be linked, the recorder warns.
			_ = setMode(old.Source, s.Before.Mode|0o400)
			defer setMode(old.Source, s.Before.Mode) //nolint:errcheck // it works if the call above did
		}
	} else if s.removedDir != nil {
		old = s.removedDir
	}
	old.Stat.Mode = old.Stat.Mode&^0o777 | uint32(s.Before.Mode.Perm())
	switch {
	case s.After == nil:
		recorder.Remove(old)
	case s.Before.Mode.IsDir():
		recorder.Alter(old)
	case s.inPlace:
		// The backup is a copy that belongs to the user.
		var current unix.Stat_t
		if unix.Lstat(s.Path, &current) == nil {
			old.Stat.Uid, old.Stat.Gid, old.Stat.Ino = current.Uid, current.Gid, current.Ino
		}
		recorder.Write(old)
	default:
		recorder.Replace(old)
	}
}
