package sequences

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// These steps are the host's edits, which the test makes from outside the sandbox.
const (
	// hostReplace saves a file as an editor does, by renaming a new one over it.
	hostReplace = "host-replace"
	hostAppend  = "host-append"
	hostRemove  = "host-remove"
	// hostChgrp gives a file a group that the user is not in, and that the sandbox does not map.
	hostChgrp = "host-chgrp"
	// hostChgrpDir does that to a directory. It may also set the setgid bit, so that new files inherit the group.
	hostChgrpDir = "host-chgrp-dir"
	// hostRestore brings back the names and modes that the tree had at first, as a checkout does.
	// Without it, the calls of a long sequence would mostly fail on closed directories and taken names.
	hostRestore = "host-restore"
)

func isHostStep(step call.Call) bool { return strings.HasPrefix(step.Op, "host-") }

func involvesHost(step call.Call) bool { return isHostStep(step) || step.Race == call.Host }

// fixture is what a tree holds at first. Names are relative to the tree.
type fixture struct {
	files []string
	// links and hardLinks map a name to its target.
	links, hardLinks map[string]string
}

// host edits a tree. It runs as root, so it never follows a link that a sequence may have made.
type host struct {
	*lab.Box
	fixture
	// top is the first directory of the padding, and tree lies beneath the last.
	top, tree string
}

func (h host) path(name string) string { return filepath.Join(h.tree, name) }

// reset makes a new tree, and returns the files in it.
func (h host) reset() (written []string) {
	lab.Check(h.T, os.RemoveAll(h.top))
	h.Mkdir(h.top)
	return h.restore()
}

// edit makes one of the host's steps. It returns the files that it has created, relative to the tree.
func (h host) edit(step call.Call) (written []string, result call.Result) {
	if step.Op == hostRestore {
		return h.restore(), result
	}
	name := h.path(step.Path)
	info, err := os.Lstat(name)
	exists := err == nil
	switch {
	case !filepath.IsLocal(step.Path) || !h.isDirect(filepath.Dir(name)):
		result.Errno = skipped
	case exists && (step.Op == hostChgrp && !info.IsDir() || step.Op == hostChgrpDir && info.IsDir()):
		lab.Check(h.T, os.Lchown(name, -1, h.GID+1))
		if info.IsDir() && step.Value%2 == 0 {
			lab.Check(h.T, os.Chmod(name, info.Mode()|fs.ModeSetgid))
		}
	case step.Op == hostChgrpDir, exists && !info.Mode().IsRegular(), !exists && step.Op != hostReplace:
		result.Errno = skipped
	case step.Op == hostRemove:
		lab.Check(h.T, os.Remove(name))
	case step.Op == hostAppend:
		h.append(step.Path, fmt.Sprint("edit ", step.Value))
	default:
		h.reopen(filepath.Dir(name))
		lab.Check(h.T, os.Rename(h.Write(filepath.Join(filepath.Dir(name), "saved"), fmt.Sprint(hostText, step.Value)), name))
		written = []string{step.Path}
	}
	return written, result
}

// hostText starts each file that the host writes.
const hostText = "host's "

func (h host) append(name, text string) {
	file, err := os.OpenFile(h.path(name), os.O_WRONLY|os.O_APPEND, 0)
	lab.Check(h.T, err)
	defer file.Close()
	_, err = file.WriteString(text)
	lab.Check(h.T, err)
}

// isDirect reports whether each name on the way to a directory is a directory, or is missing.
func (h host) isDirect(dir string) bool {
	if dir == h.top {
		return true
	} else if !h.isDirect(filepath.Dir(dir)) {
		return false
	}
	info, err := os.Lstat(dir)
	return err != nil || info.IsDir()
}

// reopen lets the user enter a directory, whatever modes a sequence gave it and its parents.
func (h host) reopen(dir string) {
	for ; strings.HasPrefix(dir, h.top); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
			lab.Check(h.T, os.Chmod(dir, 0o755))
		}
	}
}

func (h host) restore() (written []string) {
	missing := h.kinds()
	walk(h.T, h.top, func(name string, kind fs.FileMode) bool {
		if want, wanted := missing[name]; !wanted || kind != want || !h.linksAsAtFirst(name) {
			lab.Check(h.T, os.RemoveAll(name))
			return false
		}
		delete(missing, name)
		var stat unix.Stat_t
		lab.Check(h.T, unix.Lstat(name, &stat))
		if int(stat.Gid) != h.GID {
			lab.Check(h.T, os.Lchown(name, -1, h.GID))
		}
		if kind != fs.ModeSymlink && stat.Mode&0o600 != 0o600 || kind == fs.ModeDir && stat.Mode&0o7777 != 0o755 {
			lab.Check(h.T, os.Chmod(name, 0o755))
		}
		return true
	})
	isMissing := func(name string) bool { _, ok := missing[h.path(name)]; return ok }
	for _, name := range h.files {
		if isMissing(name) {
			h.Write(h.path(name), hostText+name)
			written = append(written, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.links)) {
		if isMissing(name) {
			h.Link(h.path(name), h.links[name])
		}
	}
	for name, target := range h.hardLinks {
		if isMissing(name) {
			lab.Check(h.T, os.Link(h.path(target), h.path(name)))
		}
	}
	return written
}

// kinds returns the file type of each path of the fixture, directories included.
func (h host) kinds() map[string]fs.FileMode {
	kinds := map[string]fs.FileMode{}
	for _, name := range slices.AppendSeq(slices.Clone(h.files), maps.Keys(h.hardLinks)) {
		kinds[h.path(name)] = 0
	}
	for name := range h.links {
		kinds[h.path(name)] = fs.ModeSymlink
	}
	for _, name := range slices.Collect(maps.Keys(kinds)) {
		for dir := filepath.Dir(name); strings.HasPrefix(dir, h.top) && kinds[dir] != fs.ModeDir; dir = filepath.Dir(dir) {
			kinds[dir] = fs.ModeDir
		}
	}
	return kinds
}

// linksAsAtFirst reports whether a name of the fixture still has its target, if it is a link of either kind.
func (h host) linksAsAtFirst(abs string) bool {
	name := strings.TrimPrefix(abs, h.tree+"/")
	if want, ok := h.links[name]; ok {
		target, err := os.Readlink(abs)
		return err == nil && target == want
	} else if want, ok := h.hardLinks[name]; ok {
		file, err := os.Lstat(abs)
		other, otherErr := os.Lstat(h.path(want))
		return err == nil && otherErr == nil && os.SameFile(file, other)
	}
	return true
}
