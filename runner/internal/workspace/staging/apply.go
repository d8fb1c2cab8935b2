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
	// unlinked holds the files that have lost a name here, which moves the time of
	// change for their other names.
	unlinked map[uint64]bool
}

// Apply makes the changes on the host, and records in each how that went. It follows
// no link, and leaves alone whatever is not as it was at launch.
func (a *Area) Apply(changes []Change) {
	a.keep(changes)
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
	// A directory gets its mode last, since that may close it.
	for i := range slices.Backward(changes) {
		if c := &changes[i]; c.Applied && c.After != nil && c.After.Mode.IsDir() {
			record(c, setDirMode(c.Path, c.After.Mode, 0))
		}
	}
	a.rescue(changes)
}

// keep moves the area out of the way of later runs, in case this one dies.
func (a *Area) keep(changes []Change) {
	kept := filepath.Join(a.data, keptDir, filepath.Base(a.directory))
	if os.MkdirAll(filepath.Dir(kept), 0o700) != nil || os.Rename(a.directory, kept) != nil {
		return
	}
	for _, c := range changes {
		if c.After != nil {
			c.After.File = kept + strings.TrimPrefix(c.After.File, a.directory)
		}
	}
	a.directory = kept
}

// rescue gathers the files that were not applied in a directory of their own, under
// their paths. If one cannot be moved there, the whole area stays.
func (a *Area) rescue(changes []Change) {
	files := filepath.Join(a.data, keptDir, "files-"+rand.Text()[:8])
	for i := range changes {
		c := &changes[i]
		if c.Applied || c.After == nil || !c.After.Mode.IsRegular() && c.After.Mode&fs.ModeSymlink == 0 {
			continue
		}
		c.Kept = filepath.Join(files, c.Path)
		if os.MkdirAll(filepath.Dir(c.Kept), 0o700) != nil || os.Rename(c.After.File, c.Kept) != nil {
			c.Kept, a.directory = c.After.File, ""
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
	host := stampOf(dir, name)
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

// unchanged reports whether a file is as it was at launch, but for having been moved.
func (p applier) unchanged(abs string, host stamp, moved bool) bool {
	before := p.before[abs]
	if moved {
		host.changed = before.changed
	}
	return host == before
}

// create makes a file appear whole, unless the name has been taken.
func create(v *Version, dir int, name string) error {
	temporary, err := prepare(v, dir, false)
	if err != nil {
		return err
	}
	err = unix.Renameat2(dir, temporary, dir, name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		// Network file systems lack the flag, and a link never replaces either.
		err = unix.Linkat(dir, temporary, dir, name, 0)
	}
	_ = unix.Unlinkat(dir, temporary, 0) // gone, if it was renamed
	return err
}

// replace swaps the new file in, and looks at the one that came out, so that even a
// change of the host's at this very moment survives.
func (p applier) replace(c *Change, dir int, name string) error {
	temporary, err := prepare(c.After, dir, true)
	if err != nil {
		return err
	}
	if c.Before.Mode.IsRegular() && c.After.Mode.IsRegular() {
		inherit(dir, name, temporary)
	}
	swap := func() error { return unix.Renameat2(dir, temporary, dir, name, unix.RENAME_EXCHANGE) }
	switch err = swap(); {
	case errors.Is(err, unix.EINVAL) && p.unchanged(c.Path, stampOf(dir, name), true):
		err = unix.Renameat(dir, temporary, dir, name)
	case errors.Is(err, unix.EINVAL):
		err = errHostChanged
	case err == nil && !p.unchanged(c.Path, stampOf(dir, temporary), true):
		if swap() != nil {
			return errors.New("the host changed it meanwhile, and its version is now " + temporary)
		}
		err = errHostChanged
	}
	_ = unix.Unlinkat(dir, temporary, 0) // gone, if it was renamed
	return err
}
