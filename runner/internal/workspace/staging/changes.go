package staging

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// Type returns the S_IFMT bits of the mode. It tells apart only directories, links and other files.
func (v *Version) Type() uint32 {
	switch v.Mode.Type() {
	case fs.ModeDir:
		return unix.S_IFDIR
	case fs.ModeSymlink:
		return unix.S_IFLNK
	default:
		return unix.S_IFREG
	}
}

// Change is a difference between the host's files and the workload's.
type Change struct {
	// Path is the file on the host, and Shown the path at which the workload sees it.
	Path, Shown string
	// Before is nil for a file that was created, and After for one that was deleted.
	Before, After *Version
	// Skipped says why the change cannot be applied, if it cannot.
	Skipped string
	// Denied says that the reason is a rule of the policy.
	Denied  bool
	Applied bool
	// Kept is the path of the workload's file, if the change was approved and could not be
	// applied.
	Kept string
	// inPlace marks a file that was granted by itself. It is overwritten and not replaced,
	// because its directory may not be writable.
	inPlace bool
	// gitDir is the outermost git directory that holds the file, if there is one.
	gitDir string
	// expected is the state that the host's file must still have. If the file is a git index,
	// it is enough that it still has the digest in index.
	expected fileState
	index    string
	// conflict marks a change that is skipped for another reason than the policy.
	conflict bool
	// replaced marks a deletion that makes way for a file of another type.
	replaced bool
	// gitChecked marks a change that git's rules have allowed in view of the changes before it.
	gitChecked bool
	// needsAll marks one that they allow only if those after it are made too.
	needsAll bool
}

var errHostChanged = errors.New("the host changed it during the run")

// Changes lists the changes in an order in which they can be applied. The sandbox must have
// exited, so that the upper directories no longer change.
func (a *Area) Changes() []Change {
	a.watcher.close()
	c := &comparison{Area: a, created: map[string]bool{}}
	for _, l := range a.layers {
		if a.listed(l) && stateOf(unix.AT_FDCWD, l.upper) != l.copied {
			c.layer, c.inPlace, c.gitDir = l, l.copied.exists, ""
			for dir := l.source; dir != "/"; {
				if dir = filepath.Dir(dir); filepath.Base(dir) == ".git" {
					c.gitDir = dir
				}
			}
			c.compare(l.source, l.upper, stateOf(unix.AT_FDCWD, l.source), false)
		}
	}
	groupByGitDir(c.changes)
	return c.changes
}

type comparison struct {
	*Area
	layer   layer
	inPlace bool
	// gitDir is the outermost git directory that the comparison is in.
	gitDir string
	// created holds the directories that a change creates.
	created map[string]bool
	changes []Change
}

// enter notes whether a directory is a git directory, until the result is called.
func (c *comparison) enter(abs, upper string) (leave func()) {
	outer := c.gitDir
	if outer == "" && isGitDir(abs, upper) {
		c.gitDir = abs
	}
	return func() { c.gitDir = outer }
}

// addMissingDir adds the creation of a directory and of its parents, which a run that is not
// staged would have created at launch.
func (c *comparison) addMissingDir(abs string, mode fs.FileMode) {
	if c.created[abs] || stateOf(unix.AT_FDCWD, abs).exists {
		return
	}
	c.addMissingDir(filepath.Dir(abs), mode)
	c.created[abs] = true
	c.changes = append(c.changes, Change{Path: abs, Shown: abs, After: &Version{Mode: mode}})
}

// unreadable adds a change that cannot be examined.
func (c *comparison) unreadable(abs string, after *Version, reason string) {
	c.changes = append(c.changes, Change{Path: abs, Shown: c.layer.shown(abs), After: after, Skipped: reason, gitDir: c.gitDir, conflict: true})
}

// compare compares one entry of an upper directory with the host's file. replaced means that
// an ancestor directory was removed and created again, which hides all of the host's entries.
func (c *comparison) compare(abs, upper string, host fileState, replaced bool) {
	staged := stateOf(unix.AT_FDCWD, upper)
	untouched := staged.exists && staged == c.prepared[upper]
	// Init creates the mount points inside a state path.
	if untouched && !staged.mode.IsDir() || c.layer.state && abs != c.layer.source && c.mounted[c.layer.shown(abs)] {
		return
	}
	if untouched && !host.mode.IsDir() {
		// The launch made this directory, so it is a change only if something in it is.
		defer c.dropIfOnlyParents(abs, len(c.changes))
	}
	if abs == c.layer.source && untouched {
		c.addMissingDir(filepath.Dir(abs), staged.mode)
	}
	// The workload cannot create devices, so a character device is an overlayfs whiteout.
	deleted := staged.mode&fs.ModeCharDevice != 0
	if host.exists && (deleted || staged.exists && host.mode.IsDir() != staged.mode.IsDir()) {
		first := len(c.changes)
		c.delete(abs, host)
		for i := range c.changes[first:] {
			c.changes[first+i].replaced = !deleted
		}
		host = fileState{}
	}
	after := &Version{upper, staged.mode, staged.size}
	switch {
	case deleted:
	case !staged.exists:
		c.unreadable(abs, after, "its path is too long")
	case staged.mode.IsDir():
		defer c.enter(abs, upper)()
		// If the workload left the mode as it was at launch, that is no change, even if the
		// host has changed the mode since.
		if !host.exists && !c.created[abs] || host.exists && !untouched && host.mode != staged.mode && c.atLaunch[abs].mode != staged.mode {
			c.created[abs] = !host.exists
			c.add(abs, host, after)
		}
		c.compareDir(abs, upper, host.exists, replaced)
	default:
		if staged.mode.IsRegular() && staged.mode&0o400 == 0 {
			// If the file stays unreadable, applying the change reports the error.
			_ = os.Chmod(upper, 0o600)
		}
		if c.gitDir != "" && host.exists {
			// An index that git has only refreshed is no change.
			if digest := indexDigest(upper); digest != "" && (digest == c.indexes[abs] || digest == indexDigest(abs)) {
				return
			}
		}
		if !host.exists || host.mode != staged.mode || host.size != staged.size || !sameContent(abs, upper) {
			c.add(abs, host, after)
		}
	}
}

// dropIfOnlyParents removes the changes from first on, unless one is beneath a directory.
func (c *comparison) dropIfOnlyParents(dir string, first int) {
	if slices.ContainsFunc(c.changes[first:], func(change Change) bool { return strings.HasPrefix(change.Path, dir+"/") }) {
		return
	}
	for _, change := range c.changes[first:] {
		delete(c.created, change.Path)
	}
	c.changes = c.changes[:first]
}

func (c *comparison) compareDir(abs, upper string, onHost, replaced bool) {
	err := os.Chmod(upper, 0o700)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(upper)
	}
	if err != nil {
		c.unreadable(abs, &Version{File: upper, Mode: fs.ModeDir}, err.Error())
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
	if host.mode.IsDir() && c.decider.Tree().At(c.layer.shown(abs)).Guard() == nil {
		defer c.enter(abs, "")()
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
	change := Change{Path: abs, Shown: c.layer.shown(abs), After: after, inPlace: c.inPlace, gitDir: c.gitDir, expected: host}
	if c.gitDir != "" {
		change.index = c.indexes[abs]
	}
	if host.exists {
		change.Before = &Version{abs, host.mode, host.size}
	}
	access := policy.Access{Verb: policy.Write, Path: policy.Path(change.Shown)}
	if after == nil {
		access.Verb = policy.Delete
	}
	// If a path is deleted and created again, the creation is skipped whenever the deletion
	// is.
	last := len(c.changes) - 1
	recreated := last >= 0 && c.changes[last].Path == abs
	switch decision := c.decider.Decide(access); {
	// Git's rules go by a file's content. [CheckGitRules] applies them.
	case decision.Effect == policy.Deny && decision.Cause != policy.CausePathGit && decision.Cause != policy.CausePathGitContent:
		change.Skipped, change.Denied = decision.Reason, true
	case after != nil && !after.Mode.IsDir() && !c.inPlace && c.redirects(change.Shown, host, after):
		change.Skipped, change.Denied = "a rule of the policy needs a directory at this path", true
	case after != nil && after.Mode&fs.ModeIrregular != 0:
		change.Skipped = "it is a socket or a FIFO"
	case recreated:
		change.Skipped = c.changes[last].Skipped
	case c.atLaunch != nil && host != c.atLaunch[abs] && (change.index == "" || change.index != indexDigest(abs)):
		change.Skipped, change.conflict = errHostChanged.Error(), true
	}
	c.changes = append(c.changes, change)
}

// redirects reports whether a file or symbolic link could redirect a path that a rule names,
// as a .git file does.
func (c *comparison) redirects(abs string, host fileState, after *Version) bool {
	return c.decider.Tree().At(abs).Pinned() && (!host.exists || host.mode.Type() != after.Mode.Type() || !after.Mode.IsRegular())
}
