package staging

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// transaction applies the changes of one area. Each step can be undone until the transaction
// commits, because the file that it replaces or deletes is only moved to a backup name.
type transaction struct {
	*Area
	// id is part of every temporary name.
	id    string
	steps []*step
	// resumed is set if an earlier process may have carried out some of the steps.
	resumed bool
	// moved holds the inodes of which a step has renamed a hard link. That changes the ctime that
	// their other links show.
	moved map[uint64]bool
	// readOnly has the modes of the directories that are made writable until the transaction commits.
	readOnly map[string]fs.FileMode
}

// Apply makes the changes on the host, and records the result in each. It follows no symbolic
// link, and skips every file that the host has changed since the launch. A git directory gets
// all of its changes or none, and if the disk fills up nothing is changed.
func (a *Area) Apply(changes []Change) {
	t := a.newTransaction(rand.Text()[:12], changes)
	t.findReadOnlyDirs()
	if err := t.writeJournal(changes); err != nil {
		t.abort(t.steps, fmt.Sprintf("cannot write to sbxc's data directory: %v", cause(err)))
		a.keepUnapplied(changes)
		return
	}
	t.finish()
	a.keepUnapplied(changes)
}

func (a *Area) newTransaction(id string, changes []Change) *transaction {
	t := &transaction{Area: a, id: id, moved: map[uint64]bool{}, readOnly: map[string]fs.FileMode{}}
	deleted := map[string]bool{}
	for _, c := range changes {
		if c.After == nil {
			deleted[c.Path] = true
		}
	}
	for i := range changes {
		c := &changes[i]
		if c.Skipped != "" {
			continue
		}
		// A backup goes in the nearest directory that is not itself deleted.
		holder, name := filepath.Dir(c.Path), fmt.Sprintf(".sbxc-%s-%d", id, i)
		for deleted[holder] {
			holder = filepath.Dir(holder)
		}
		t.steps = append(t.steps, &step{Change: c, temporary: name + "-new", backupDir: holder, backup: name + "-old"})
	}
	return t
}

// finish carries out the steps, records them for undo, and commits.
func (t *transaction) finish() {
	t.openDirs()
	t.run()
	seal := t.recordUndo()
	t.commit()
	seal()
}

// run carries out the steps. Those of one git directory are adjacent.
func (t *transaction) run() {
	// Git's rules allowed each change on condition that those before it are made.
	var unmet error
	for start, end := 0, 0; start < len(t.steps); start = end {
		gitDir := t.steps[start].gitDir
		for end = start + 1; gitDir != "" && end < len(t.steps) && t.steps[end].gitDir == gitDir; {
			end++
		}
		for _, s := range t.steps[start:end] {
			err := unmet
			if err == nil || !s.gitChecked {
				err = cause(t.apply(s))
			}
			if s.Applied = err == nil; s.Applied {
				continue
			}
			if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
				t.abort(t.steps, fmt.Sprintf("nothing was applied, because writing %s failed: %v", s.Shown, err))
				return
			}
			s.Skipped = err.Error()
			t.abort(t.steps[start:end], gitDirReason(s.Change))
			if unmet != nil || !slices.ContainsFunc(t.steps[start:end], func(s *step) bool { return s.gitChecked }) {
				break
			}
			if slices.ContainsFunc(t.steps, func(s *step) bool { return s.needsAll }) {
				t.abort(t.steps, fmt.Sprintf("nothing was applied, because git's rules allow the changes only with that to %s, which failed", s.Shown))
				return
			}
			unmet = fmt.Errorf("git's rules allow it only after the change to %s, which failed", s.Shown)
			break
		}
	}
}

// abort undoes steps, last first, and marks them as skipped.
func (t *transaction) abort(steps []*step, reason string) {
	for _, s := range slices.Backward(steps) {
		if t.resumed && !s.done && s.Skipped == "" {
			t.recognise(s)
		}
		if s.Applied = false; s.Skipped == "" {
			s.Skipped = reason
		}
		if !s.done {
			continue
		}
		if err := cause(t.undo(s)); err != nil {
			s.Skipped += fmt.Sprintf("; it could not be restored: %v", err)
			if backup := t.backupPath(s); stateOf(unix.AT_FDCWD, backup).exists {
				s.Skipped += "; the old version is " + backup
			}
		}
		s.done = false
	}
}

// commit removes the backups, and sets the modes of directories. Those come last, because a
// mode may forbid writing to the directory.
func (t *transaction) commit() {
	// If this fails and the process is then killed, the next run finds that the host has changed
	// the files whose backups are gone, and leaves them.
	_ = os.Rename(filepath.Join(t.dir, journalName), filepath.Join(t.dir, committedName))
	for _, s := range t.steps {
		if s.Applied && s.Before != nil && !s.Before.Mode.IsDir() {
			_ = removeFile(t.backupPath(s)) // a backup that remains does no harm
		}
	}
	t.closeDirs()
	for _, s := range slices.Backward(t.steps) {
		if s.Applied && s.After != nil && s.After.Mode.IsDir() {
			if err := cause(setMode(s.Path, s.After.Mode)); err != nil {
				s.Applied, s.Skipped = false, err.Error()
			}
		}
	}
}

// cause reduces an error to the reason that a report gives.
func cause(err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	switch {
	case !ok:
		return err
	case slices.Contains([]unix.Errno{unix.EEXIST, unix.ENOTEMPTY, unix.ENOENT, unix.ELOOP, unix.ENOTDIR}, errno):
		return errHostChanged
	}
	return errno
}

// moveTo moves the area to another subdirectory of the data directory.
func (a *Area) moveTo(parent string, changes []*Change) error {
	to := filepath.Join(a.dataDir, parent, filepath.Base(a.dir))
	if err := os.Rename(a.dir, to); err != nil {
		return err
	}
	for _, c := range changes {
		if c.After != nil && c.After.File != "" {
			c.After.File = to + strings.TrimPrefix(c.After.File, a.dir)
		}
	}
	a.dir = to
	return nil
}

// keepUnapplied links the files that were not applied into a new directory, in which each has
// its full path. If that fails, as it does on a full disk, the whole area is kept.
func (a *Area) keepUnapplied(changes []Change) {
	files := filepath.Join(a.dataDir, keptDir, "files-"+rand.Text()[:8])
	var unlinked []*Change
	for i := range changes {
		c := &changes[i]
		if c.Applied || c.After == nil || !c.After.Mode.IsRegular() && c.After.Mode&fs.ModeSymlink == 0 {
			continue
		}
		c.Kept = filepath.Join(files, c.Shown)
		if os.MkdirAll(filepath.Dir(c.Kept), 0o700) != nil || os.Link(c.After.File, c.Kept) != nil {
			unlinked = append(unlinked, c)
		}
	}
	// Without its journal, the area is of no more interest to a later run.
	_ = os.Remove(filepath.Join(a.dir, committedName))
	_ = os.Remove(filepath.Join(a.dir, journalName))
	if len(unlinked) == 0 {
		return
	}
	_ = a.moveTo(keptDir, unlinked) // if this fails, the files are reported where they are
	for _, c := range unlinked {
		c.Kept = c.After.File
	}
	a.dir = ""
}
