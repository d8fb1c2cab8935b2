package staging

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// Version is one side of a change: the host's file, or the workload's.
type Version struct {
	// File is the path from which it can be read. Only the last component may be a symbolic
	// link.
	File string
	Mode fs.FileMode
	Size int64
}

// Change is a difference between the host's files and the workload's.
type Change struct {
	Path string
	// Before is nil for a file that was created, and After for one that was deleted.
	Before, After *Version
	// Skipped says why the change cannot be applied, if it cannot.
	Skipped string
	Applied bool
	// Kept is the path of the workload's file, if the change was approved and could not be
	// applied.
	Kept string
	// inPlace marks a file that was granted by itself. It is overwritten and not replaced,
	// because its directory may not be writable.
	inPlace bool
}

var errHostChanged = errors.New("the host changed it during the run")

// Changes lists the changes in an order in which they can be applied. The sandbox must have
// exited, so that the upper directories no longer change.
func (a *Area) Changes() []Change {
	a.watcher.close()
	c := &comparison{Area: a}
	for _, l := range a.layers {
		if l.reported && stateOf(unix.AT_FDCWD, l.upper) != l.copied {
			c.inPlace = l.copied.exists
			c.compare(l.source, l.upper, stateOf(unix.AT_FDCWD, l.source), false)
		}
	}
	return c.changes
}

type comparison struct {
	*Area
	inPlace bool
	changes []Change
}

// compare compares one entry of an upper directory with the host's file. replaced means that
// an ancestor directory was removed and created again, which hides all of the host's entries.
func (c *comparison) compare(abs, upper string, host fileState, replaced bool) {
	staged := stateOf(unix.AT_FDCWD, upper)
	// The workload cannot create devices, so a character device is an overlayfs whiteout.
	deleted := staged.mode&fs.ModeCharDevice != 0
	if host.exists && (deleted || staged.exists && host.mode.IsDir() != staged.mode.IsDir()) {
		c.delete(abs, host)
		host = fileState{}
	}
	after := &Version{upper, staged.mode, staged.size}
	switch {
	case deleted:
	case !staged.exists:
		c.changes = append(c.changes, Change{Path: abs, After: after, Skipped: "its path is too long"})
	case staged.mode.IsDir():
		// If the workload left the mode as it was at launch, that is no change, even if the
		// host has changed the mode since.
		if !host.exists || host.mode != staged.mode && c.atLaunch[abs].mode != staged.mode {
			c.add(abs, host, after)
		}
		c.compareDir(abs, upper, host.exists, replaced)
	default:
		if staged.mode.IsRegular() && staged.mode&0o400 == 0 {
			// If the file stays unreadable, applying the change reports the error.
			_ = os.Chmod(upper, 0o600)
		}
		if !host.exists || host.mode != staged.mode || host.size != staged.size || !sameContent(abs, upper, staged.mode) {
			c.add(abs, host, after)
		}
	}
}

func (c *comparison) compareDir(abs, upper string, onHost, replaced bool) {
	err := os.Chmod(upper, 0o700)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(upper)
	}
	if err != nil {
		c.changes = append(c.changes, Change{Path: abs, After: &Version{File: upper, Mode: fs.ModeDir}, Skipped: err.Error()})
		return
	}
	var opaque [1]byte
	n, _ := unix.Lgetxattr(upper, "user.overlay.opaque", opaque[:])
	if replaced = replaced || n == 1 && opaque[0] == 'y'; replaced && onHost {
		c.deleteEntries(abs, func(name string) bool { return !stateOf(unix.AT_FDCWD, filepath.Join(upper, name)).exists })
	}
	for _, entry := range entries {
		child, host := filepath.Join(abs, entry.Name()), fileState{}
		if onHost {
			host = stateOf(unix.AT_FDCWD, child)
		}
		c.compare(child, filepath.Join(upper, entry.Name()), host, replaced)
	}
}

// delete records a deletion. A directory's contents come before the directory.
func (c *comparison) delete(abs string, host fileState) {
	if host.mode.IsDir() && c.decider.Tree().At(abs).Guard() == nil {
		c.deleteEntries(abs, func(string) bool { return true })
	}
	c.add(abs, host, nil)
}

func (c *comparison) deleteEntries(dir string, gone func(name string) bool) {
	// A directory that cannot be listed is not emptied, and removing it then fails.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		child := filepath.Join(dir, entry.Name())
		if host := stateOf(unix.AT_FDCWD, child); host.exists && gone(entry.Name()) {
			c.delete(child, host)
		}
	}
}

func (c *comparison) add(abs string, host fileState, after *Version) {
	change := Change{Path: abs, After: after, inPlace: c.inPlace}
	if host.exists {
		change.Before = &Version{abs, host.mode, host.size}
	}
	access := policy.Access{Verb: policy.Write, Path: policy.Path(abs)}
	if after == nil {
		access.Verb = policy.Delete
	}
	// If a path is deleted and created again, the creation is skipped whenever the deletion
	// is.
	last := len(c.changes) - 1
	recreated := last >= 0 && c.changes[last].Path == abs
	switch decision := c.decider.Decide(access); {
	case decision.Effect == policy.Deny:
		change.Skipped = decision.Reason
	case after != nil && !after.Mode.IsDir() && !c.inPlace && c.redirects(abs, host, after):
		change.Skipped = "a rule of the policy needs a directory at this path"
	case after != nil && after.Mode&fs.ModeIrregular != 0:
		change.Skipped = "it is a socket or a FIFO"
	case recreated:
		change.Skipped = c.changes[last].Skipped
	case c.atLaunch != nil && host != c.atLaunch[abs]:
		change.Skipped = errHostChanged.Error()
	}
	c.changes = append(c.changes, change)
}

// redirects reports whether a file or symbolic link could redirect a path that a rule names,
// as a .git file does.
func (c *comparison) redirects(abs string, host fileState, after *Version) bool {
	return c.decider.Tree().At(abs).Pinned() && (!host.exists || host.mode.Type() != after.Mode.Type() || !after.Mode.IsRegular())
}

func sameContent(a, b string, mode fs.FileMode) bool {
	if mode&fs.ModeSymlink != 0 {
		first, errA := os.Readlink(a)
		second, errB := os.Readlink(b)
		return errA == nil && errB == nil && first == second
	}
	if !mode.IsRegular() {
		return true
	}
	var files [2]*os.File
	for i, name := range [...]string{a, b} {
		file, err := openRegular(name)
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
	}
	first, second := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		n, errA := io.ReadFull(files[0], first)
		m, errB := io.ReadFull(files[1], second)
		if !bytes.Equal(first[:n], second[:m]) {
			return false
		} else if errA != nil || errB != nil {
			return errors.Is(errA, errB)
		}
	}
}
