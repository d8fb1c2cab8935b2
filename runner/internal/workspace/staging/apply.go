package staging

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// applier applies the changes of one area.
type applier struct {
	*Area
	// unlinked holds the inodes of which the applier has removed a hard link. That changes the
	// ctime that their other links show.
	unlinked map[uint64]bool
}

// Apply makes the changes on the host, and records the result in each. It follows no symbolic
// link, and skips every file that the host has changed since the launch.
func (a *Area) Apply(changes []Change) {
	a.moveToKept(changes)
	p := applier{a, map[uint64]bool{}}
	record := func(c *Change, err error) {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
			err = errHostChanged
		}
		if c.Applied = err == nil; err != nil {
			c.Skipped = err.Error()
		}
	}
	for i := range changes {
		if c := &changes[i]; c.Skipped == "" {
			record(c, p.apply(c))
		}
	}
	// Set the modes of directories last, because a mode may forbid writing to the directory.
	for i := range slices.Backward(changes) {
		if c := &changes[i]; c.Applied && c.After != nil && c.After.Mode.IsDir() {
			record(c, setDirMode(c.Path, c.After.Mode, 0))
		}
	}
	a.keepUnapplied(changes)
}

// moveToKept moves the area to the kept directory, so that later runs do not remove the
// approved changes if this process dies while it applies them.
func (a *Area) moveToKept(changes []Change) {
	kept := filepath.Join(a.dataDir, keptDir, filepath.Base(a.dir))
	if os.MkdirAll(filepath.Dir(kept), 0o700) != nil || os.Rename(a.dir, kept) != nil {
		return
	}
	for _, c := range changes {
		if c.After != nil {
			c.After.File = kept + strings.TrimPrefix(c.After.File, a.dir)
		}
	}
	a.dir = kept
}

// keepUnapplied moves the files that were not applied to a new directory, in which each has
// its full path. If one of them cannot be moved, the whole area is kept.
func (a *Area) keepUnapplied(changes []Change) {
	files := filepath.Join(a.dataDir, keptDir, "files-"+rand.Text()[:8])
	for i := range changes {
		c := &changes[i]
		if c.Applied || c.After == nil || !c.After.Mode.IsRegular() && c.After.Mode&fs.ModeSymlink == 0 {
			continue
		}
		c.Kept = filepath.Join(files, c.Path)
		if os.MkdirAll(filepath.Dir(c.Kept), 0o700) != nil || os.Rename(c.After.File, c.Kept) != nil {
			c.Kept, a.dir = c.After.File, ""
		}
	}
}

func (p applier) apply(c *Change) error {
	dir, err := hostpath.Open(unix.AT_FDCWD, filepath.Dir(c.Path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := filepath.Base(c.Path)
	host := stateOf(dir, name)
	switch {
	case c.Before == nil && c.After.Mode.IsDir():
		return unix.Mkdirat(dir, name, 0o700)
	case c.Before == nil:
		return create(c.After, dir, name)
	case !p.unchanged(c.Path, host, p.unlinked[host.inode]):
		return errHostChanged
	case c.After == nil && host.mode.IsDir():
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	case c.After == nil:
		p.unlinked[host.inode] = true
		return unix.Unlinkat(dir, name, 0)
	case host.mode.IsDir():
		return setDirMode(c.Path, c.After.Mode, 0o700)
	case c.inPlace:
		return overwrite(c.After, dir, name)
	}
	p.unlinked[host.inode] = true
	return p.replace(c, dir, name)
}

// unchanged reports whether a file is as it was at launch. If moved is set it ignores the
// ctime, which a rename or an unlink updates.
func (p applier) unchanged(abs string, host fileState, moved bool) bool {
	before := p.atLaunch[abs]
	if moved {
		host.ctime = before.ctime
	}
	return host == before
}

// create creates a file atomically. It fails if the name exists.
func create(v *Version, dir int, name string) error {
	temporary, err := copyToTemp(v, dir, false)
	if err != nil {
		return err
	}
	err = unix.Renameat2(dir, temporary, dir, name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		// Network file systems do not support RENAME_NOREPLACE. link(2) does not replace a
		// file either.
		err = unix.Linkat(dir, temporary, dir, name, 0)
	}
	_ = unix.Unlinkat(dir, temporary, 0) // fails harmlessly if the file was renamed
	return err
}

// replace exchanges the new file with the old one, and only then checks that the old one is
// unchanged. So even a change that the host makes at that moment is not lost.
func (p applier) replace(c *Change, dir int, name string) error {
	temporary, err := copyToTemp(c.After, dir, true)
	if err != nil {
		return err
	}
	if c.Before.Mode.IsRegular() && c.After.Mode.IsRegular() {
		copyAttributes(dir, name, temporary)
	}
	swap := func() error { return unix.Renameat2(dir, temporary, dir, name, unix.RENAME_EXCHANGE) }
	switch err = swap(); {
	case errors.Is(err, unix.EINVAL) && p.unchanged(c.Path, stateOf(dir, name), true):
		err = unix.Renameat(dir, temporary, dir, name)
	case errors.Is(err, unix.EINVAL):
		err = errHostChanged
	case err == nil && !p.unchanged(c.Path, stateOf(dir, temporary), true):
		if swap() != nil {
			return errors.New("the host changed it during the run, and the host's version is now in " + temporary)
		}
		err = errHostChanged
	}
	_ = unix.Unlinkat(dir, temporary, 0) // fails harmlessly if the file was renamed
	return err
}
