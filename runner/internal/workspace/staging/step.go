package staging

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// step is one change of a transaction.
type step struct {
	*Change
	// temporary is the name, beside the file, under which its new version is written.
	temporary string
	// backupDir and backup say where the old version waits until the transaction commits.
	backupDir, backup string
	// done is set while the step has an effect on the host that undo must reverse.
	done bool
	// placed is the state of the file that the step put on the host.
	placed fileState
	// removedDir is the directory that the step deleted, unless another process carried it out.
	removedDir *undo.File
}

func (t *transaction) backupPath(s *step) string {
	if s.inPlace {
		// The file's directory may not be writable, so this backup is a copy.
		return filepath.Join(t.dataDir, keptDir, s.backup[1:])
	}
	return filepath.Join(s.backupDir, s.backup)
}

func (t *transaction) apply(s *step) error {
	if t.resumed && t.recognise(s) {
		return nil
	}
	dir, name, err := openParent(s.Path)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	host := stateOf(dir, name)
	if mode, opened := t.readOnly[s.Path]; opened && host.mode == mode|ownerWrites {
		host.mode = mode
	}
	if s.index != "" && host != s.expected && indexDigest(s.Path) == s.index {
		s.expected = host
	}
	switch {
	case s.Before == nil && s.gitDir != "" && s.isOnHost():
		// The host's git has stored the same object meanwhile.
		return nil
	case s.Before == nil && s.After.Mode.IsDir():
		err = unix.Mkdirat(dir, name, 0o700)
	case s.Before == nil:
		err = s.create(dir, name)
	case s.inPlace && t.resumed && isTorn(s.Path, t.backupPath(s), s.After.File):
		s.done, err = true, overwrite(s.After, dir, name)
	case !s.unchanged(host, t.resumed || t.moved[host.inode]):
		return errHostChanged
	case s.After == nil && host.mode.IsDir():
		if t.undoHeader != nil {
			s.removedDir = undo.NoteDirectory(s.Path, dir, name)
		}
		err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	case s.After == nil:
		t.moved[host.inode], err = true, s.moveToBackup(dir, name)
	case host.mode.IsDir():
		err = setMode(s.Path, s.After.Mode|0o700)
	case s.inPlace:
		if err = t.copyToBackup(s); err == nil {
			s.done, err = true, overwrite(s.After, dir, name)
		}
	default:
		t.moved[host.inode], err = true, s.replace(dir, name)
	}
	s.done, s.placed = s.done || err == nil, stateOf(dir, name)
	return err
}

// unchanged reports whether a file is as it was at launch. If moved is set it ignores the
// ctime, which a rename or an unlink updates.
func (s *step) unchanged(host fileState, moved bool) bool {
	if moved {
		host.ctime = s.expected.ctime
	}
	return host == s.expected
}

// isOnHost reports whether the host has what the change leads to.
func (c *Change) isOnHost() bool {
	host := stateOf(unix.AT_FDCWD, c.Path)
	if c.After == nil {
		return !host.exists || host.mode.IsDir() != c.Before.Mode.IsDir()
	}
	return host.exists && host.mode.Type() == c.After.Mode.Type() && (host.mode.IsDir() || host.mode == c.After.Mode && sameContent(c.Path, c.After.File))
}

// recognise reports whether a process that was killed had carried out the step, and removes
// the temporary file that it may have left.
func (t *transaction) recognise(s *step) bool {
	if dir, name, err := openParent(s.Path); err == nil {
		defer unix.Close(dir)
		switch temporary := stateOf(dir, s.temporary); {
		case !temporary.exists:
		case s.Before != nil && temporary.inode == s.expected.inode, s.index != "" && s.isOnHost():
			// The exchange had been made, so this is the old version.
			_ = s.moveToBackup(dir, s.temporary)
		case stateOf(unix.AT_FDCWD, t.backupPath(s)).exists:
			_ = fileat.RenameNoReplace(dir, s.temporary, dir, name)
		}
		_ = unix.Unlinkat(dir, s.temporary, 0)
	}
	backedUp := stateOf(unix.AT_FDCWD, t.backupPath(s)).exists
	switch host := stateOf(unix.AT_FDCWD, s.Path); {
	case s.Before != nil && !s.Before.Mode.IsDir() && !s.inPlace:
		s.done = backedUp
	case s.Before != nil && s.After != nil && s.After.Mode.IsDir():
		s.done = host.inode == s.expected.inode && host.mode == s.After.Mode|0o700
	default:
		s.done = s.isOnHost()
	}
	if s.done && s.After != nil && s.isOnHost() {
		s.placed = stateOf(unix.AT_FDCWD, s.Path)
	}
	return s.done
}

// undo reverses a step, unless the host has changed the file since.
func (t *transaction) undo(s *step) error {
	if t.resumed && s.Before == nil && s.gitDir != "" && strings.Contains(strings.TrimPrefix(s.Path, s.gitDir), "/objects/") {
		// The host's git may have come to rely on the object since, and a spare one does no harm.
		return nil
	}
	dir, name, err := openParent(s.Path)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	switch {
	case s.Before == nil && s.After.Mode.IsDir():
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	case s.Before != nil && s.Before.Mode.IsDir():
		if s.After == nil {
			err = unix.Mkdirat(dir, name, 0o700)
		}
		if err != nil {
			return err
		}
		if _, opened := t.readOnly[s.Path]; opened {
			return setMode(s.Path, s.Before.Mode|ownerWrites)
		}
		return setMode(s.Path, s.Before.Mode)
	case s.After != nil && stateOf(dir, name) != s.placed:
		return errHostChanged
	case s.Before == nil:
		return unix.Unlinkat(dir, name, 0)
	case s.inPlace:
		if err := overwrite(&Version{File: t.backupPath(s), Mode: s.Before.Mode}, dir, name); err != nil {
			return err
		}
		return removeFile(t.backupPath(s))
	}
	holder, backup, err := openParent(t.backupPath(s))
	if err != nil {
		return err
	}
	defer unix.Close(holder)
	if s.After == nil {
		return fileat.RenameNoReplace(holder, backup, dir, name)
	}
	return unix.Renameat(holder, backup, dir, name)
}

// create creates a file atomically. It fails if the name exists.
func (s *step) create(dir int, name string) error {
	if err := copyVersion(s.After, dir, s.temporary, false); err != nil {
		return err
	}
	defer unix.Unlinkat(dir, s.temporary, 0) //nolint:errcheck // it fails harmlessly if the file was renamed
	return fileat.RenameNoReplace(dir, s.temporary, dir, name)
}

// replace exchanges the new file with the old one, and only then checks that the old one is
// unchanged. So even a change that the host makes at that moment is not lost.
func (s *step) replace(dir int, name string) error {
	if err := copyVersion(s.After, dir, s.temporary, true); err != nil {
		return err
	}
	if s.Before.Mode.IsRegular() && s.After.Mode.IsRegular() {
		copyAttributes(dir, name, s.temporary)
	}
	swap := func() error { return unix.Renameat2(dir, s.temporary, dir, name, unix.RENAME_EXCHANGE) }
	err := swap()
	switch {
	case errors.Is(err, unix.EINVAL) && s.unchanged(stateOf(dir, name), true):
		// Network file systems cannot exchange names.
		if err = s.moveToBackup(dir, name); err == nil {
			if err = unix.Renameat(dir, s.temporary, dir, name); err != nil {
				s.done = true
			}
		}
	case errors.Is(err, unix.EINVAL):
		err = errHostChanged
	case err == nil:
		if err = errHostChanged; s.unchanged(stateOf(dir, s.temporary), true) {
			err = s.moveToBackup(dir, s.temporary)
		}
		if err != nil && swap() != nil {
			return errors.New("it could not be restored, and the host's version is now in " + s.temporary)
		}
	}
	_ = unix.Unlinkat(dir, s.temporary, 0) // fails harmlessly if the file was renamed
	return err
}

func (s *step) moveToBackup(dir int, name string) error {
	holder, err := hostpath.Open(unix.AT_FDCWD, s.backupDir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(holder)
	return unix.Renameat(dir, name, holder, s.backup)
}

// copyToBackup saves a file that is about to be overwritten. A backup that has its name is
// complete.
func (t *transaction) copyToBackup(s *step) error {
	partial := filepath.Join(t.dir, s.temporary)
	_ = os.Remove(partial) // a process that was killed may have left it
	if err := copyVersion(&Version{File: s.Path, Mode: 0o600}, unix.AT_FDCWD, partial, true); err != nil {
		return err
	}
	return os.Rename(partial, t.backupPath(s))
}

// isTorn reports whether a file holds the start of its new content and the rest of its old
// content, as an interrupted overwrite leaves it.
func isTorn(abs, old, replacement string) bool {
	var contents [3][]byte
	for i, name := range [...]string{abs, old, replacement} {
		file, err := openRegular(name)
		if err != nil {
			return false
		}
		contents[i], err = io.ReadAll(file)
		if file.Close(); err != nil {
			return false
		}
	}
	now, before, after := contents[0], contents[1], contents[2]
	written := 0
	for written < min(len(now), len(after)) && now[written] == after[written] {
		written++
	}
	return bytes.Equal(now, after) || bytes.Equal(now[written:], before[min(written, len(before)):])
}
