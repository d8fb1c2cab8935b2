package staging

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/undo"
)

// The journal lists the approved changes of an area. It is written once, before the first of
// them is made, and renamed when the transaction commits. Which steps were carried out is read
// from the host's files, so that nothing has to be appended on a disk that may be full.
const (
	journalName    = "journal.json"
	committedName  = "committed.json"
	journalVersion = 1
)

type journal struct {
	Version   int
	ID        string
	Workspace string
	Changes   []journalEntry
	Undo      *undo.Header
	ReadOnly  []journalDir
}

// journalDir is one of [transaction.readOnly].
type journalDir struct {
	Path []byte
	Mode fs.FileMode
}

// journalEntry is a [Change]. Its paths are bytes, because JSON strings hold only UTF-8.
type journalEntry struct {
	Path, Shown, GitDir []byte
	// File is the workload's version, relative to the area.
	File           []byte
	Before, After  *fs.FileMode
	Skipped, Index string
	InPlace        bool
	GitChecked     bool
	NeedsAll       bool
	Inode          uint64
	Size, Modified int64
}

// writeJournal records the transaction, and moves the area to where later runs look for it.
func (t *transaction) writeJournal(changes []Change) error {
	j := journal{Version: journalVersion, ID: t.id, Workspace: t.workspace, Undo: t.undoHeader}
	var all []*Change
	for i := range changes {
		c := &changes[i]
		e := journalEntry{
			Path: []byte(c.Path), Shown: []byte(c.Shown), GitDir: []byte(c.gitDir), Skipped: c.Skipped, Index: c.index,
			InPlace: c.inPlace, GitChecked: c.gitChecked, NeedsAll: c.needsAll,
			Inode: c.expected.inode, Size: c.expected.size, Modified: c.expected.mtime,
		}
		if c.Before != nil {
			e.Before = &c.Before.Mode
		}
		if c.After != nil {
			e.After, e.File = &c.After.Mode, []byte(strings.TrimPrefix(c.After.File, t.dir))
		}
		j.Changes, all = append(j.Changes, e), append(all, c)
	}
	for dir, mode := range t.readOnly {
		j.ReadOnly = append(j.ReadOnly, journalDir{[]byte(dir), mode})
	}
	file, err := os.OpenFile(filepath.Join(t.dir, journalName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(j), file.Sync(), file.Close()); err != nil {
		return err
	}
	return t.moveTo(applyingDir, all)
}

func (j *journal) changes(area string) ([]Change, error) {
	changes := make([]Change, len(j.Changes))
	for i, e := range j.Changes {
		c := Change{Path: string(e.Path), Shown: string(e.Shown), Skipped: e.Skipped, gitDir: string(e.GitDir), index: e.Index, inPlace: e.InPlace, gitChecked: e.GitChecked, needsAll: e.NeedsAll}
		if !filepath.IsAbs(c.Path) || c.Path == "/" || e.Before == nil && e.After == nil {
			return nil, errors.New("its journal is damaged")
		}
		if e.Before != nil {
			c.Before = &Version{File: c.Path, Mode: *e.Before}
			c.expected = fileState{exists: true, mode: *e.Before, inode: e.Inode, size: e.Size, mtime: e.Modified}
		}
		if e.After != nil {
			c.After = &Version{File: filepath.Join(area, string(e.File)), Mode: *e.After}
		}
		changes[i] = c
	}
	return changes, nil
}

// Recover finishes the reviews whose process was killed while it applied them, and calls say
// with the result of each.
func Recover(dataDir string, say func(string)) {
	// The directory does not exist before the first review.
	entries, _ := os.ReadDir(filepath.Join(dataDir, applyingDir))
	for _, entry := range entries {
		a := &Area{dataDir: realPath(dataDir), watcher: newWatcher(nil)}
		a.dir = filepath.Join(a.dataDir, applyingDir, entry.Name())
		var err error
		if a.lock, err = lock(a.dir, unix.LOCK_EX|unix.LOCK_NB); err != nil {
			continue // its process is alive
		}
		if err := a.resume(say); err != nil {
			say(fmt.Sprintf("cannot finish an interrupted review: %v; take the files that you need from %s, and remove it", err, a.dir))
			a.dir = ""
		}
		_ = a.Close() // if this fails, the next run tries again
	}
}

func (a *Area) resume(say func(string)) error {
	text, err := os.ReadFile(filepath.Join(a.dir, journalName))
	committed := errors.Is(err, fs.ErrNotExist)
	if committed {
		if text, err = os.ReadFile(filepath.Join(a.dir, committedName)); errors.Is(err, fs.ErrNotExist) {
			return nil // only the removal of the area was interrupted
		}
	}
	var j journal
	if err != nil {
		return err
	} else if err := json.Unmarshal(text, &j); err != nil {
		return fmt.Errorf("its journal is damaged: %w", err)
	} else if j.Version != journalVersion {
		return fmt.Errorf("its journal has version %d, and this sbxc reads version %d", j.Version, journalVersion)
	}
	changes, err := j.changes(a.dir)
	if err != nil {
		return err
	}
	t := a.newTransaction(j.ID, changes)
	for _, dir := range j.ReadOnly {
		t.readOnly[string(dir.Path)] = dir.Mode
	}
	if t.resumed = true; committed {
		for _, s := range t.steps {
			if s.Applied = s.isOnHost(); !s.Applied {
				s.Skipped = errHostChanged.Error()
			}
		}
		t.commit()
	} else {
		a.KeepForUndo(j.Undo, say)
		t.finish()
	}
	a.keepUnapplied(changes)
	unapplied := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Applied })
	say(fmt.Sprintf("an earlier run was interrupted while it applied a review to %s; that is now finished, with %d of %d changes applied",
		j.Workspace, len(changes)-len(unapplied), len(changes)))
	reported := map[[2]string]bool{}
	for _, c := range unapplied {
		// One file stands for all those of a git directory that were skipped for the same reason.
		group := [2]string{c.gitDir, c.Skipped}
		if c.gitDir != "" && (reported[group] || c.After != nil && c.After.Mode.IsDir()) {
			continue
		}
		reported[group] = true
		text := fmt.Sprintf("not applied: %s (%s)", c.Shown, c.Skipped)
		if c.Kept != "" {
			text += "; the command's version is " + c.Kept
		}
		say(text)
	}
	return nil
}
