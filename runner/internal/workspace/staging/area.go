// Package staging keeps a workload's writes away from the host's files: in the upper
// directories of overlays, and in copies of single files. Once the workload is gone it
// says what changed, and can apply that.
package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The directories in sbxc's data directory. What is staged belongs to a live run, or is
// cleared by a later one. What is kept was approved, and is never cleared.
const (
	stagedDir = "staged"
	keptDir   = "kept"
)

// Area holds the writes of one run.
type Area struct {
	decider *policy.Decider
	data    string
	// directory is empty once there is nothing left to remove.
	directory string
	// lock tells a live run's directory from a dead one's.
	lock   *os.File
	layers []layer
	// mounted holds the paths at which another mount covers a layer.
	mounted map[string]bool
	// before is how the host's files were at launch. It is nil in a dry run.
	before  map[string]stamp
	watcher *watcher
}

// layer is one mount whose writes are staged.
type layer struct {
	// source is the host's path, and upper the path of its stand-in in the area.
	source, upper string
	// reported is false for state, which is the sandbox's own.
	reported bool
	// copied is how the copy of a single file began. It is zero for a directory.
	copied stamp
}

// Open makes an area in sbxc's data directory, and clears away those of dead runs.
// Only a reviewed area can be applied.
func Open(data string, decider *policy.Decider, reviewed bool) (*Area, error) {
	if err := os.MkdirAll(filepath.Join(data, stagedDir), 0o700); err != nil {
		return nil, err
	}
	a := &Area{decider: decider, data: new(hostpath.Resolver).Resolve(data).Path, mounted: map[string]bool{}}
	a.watcher = newWatcher(a.mounted)
	if reviewed {
		a.before = map[string]stamp{}
	}
	parent := filepath.Join(a.data, stagedDir)
	// This keeps another launch from clearing the new directory before it is locked.
	turn, err := lock(parent, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(parent)
	if a.directory, err = os.MkdirTemp(parent, "run-"); err == nil {
		a.lock, err = lock(a.directory, unix.LOCK_EX)
	}
	turn.Close()
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	for _, entry := range entries {
		if dead, err := lock(filepath.Join(parent, entry.Name()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			// What stays is tried again by the next run.
			_ = removeAll(dead.Name())
			dead.Close()
		}
	}
	// An overlay marks a directory that was replaced with such an attribute.
	if err := unix.Setxattr(a.directory, "user.sbxc", nil, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("%s takes no extended attributes: %w", parent, err), a.Close())
	}
	return a, nil
}

func lock(name string, how int) (*os.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Divert changes the mounts so that no write reaches a file of the host's. A review
// leaves state as it is, since that is the sandbox's own.
func (a *Area) Divert(mounts []protocol.Mount) error {
	for i := range mounts {
		m := &mounts[i]
		a.mounted[m.Path] = true
		host := m.Backing == policy.BackedByHost && !m.Special && !m.Devices
		if !m.Rights.Has(policy.MayWrite) || !host && (m.Backing != policy.BackedByState || a.before != nil) {
			continue
		}
		if err := a.divert(m, filepath.Join(a.directory, strconv.Itoa(i))); err != nil {
			return fmt.Errorf("%s: %w", m.Path, err)
		}
	}
	return a.survey()
}

func (a *Area) divert(m *protocol.Mount, place string) error {
	l := layer{source: m.Source, upper: filepath.Join(place, "upper"), reported: m.Backing == policy.BackedByHost}
	original := stampOf(unix.AT_FDCWD, m.Source)
	err := os.Mkdir(place, 0o700)
	if err == nil && m.File {
		m.Source, err = l.upper, copyFile(l.source, unix.AT_FDCWD, l.upper, original.mode, false)
		l.copied = stampOf(unix.AT_FDCWD, l.upper)
	} else if err == nil {
		// The top of an overlay has the mode of its upper directory.
		m.Stage = &protocol.Staged{Upper: l.upper, Work: filepath.Join(place, "work")}
		err = errors.Join(os.Mkdir(m.Stage.Work, 0o700), os.Mkdir(l.upper, 0o700), os.Chmod(l.upper, original.mode.Perm()))
	}
	a.layers = append(a.layers, l)
	return err
}

// Close throws away what is still staged. The sandbox must be gone.
func (a *Area) Close() error {
	a.watcher.close()
	if a.lock != nil {
		defer a.lock.Close()
	}
	if a.directory == "" {
		return nil
	}
	return removeAll(a.directory)
}

// removeAll is [os.RemoveAll] for a tree whose directories may be closed to their owner.
func removeAll(directory string) error {
	if os.RemoveAll(directory) == nil {
		return nil
	}
	if root, err := os.OpenRoot(directory); err == nil {
		unlockDirs(root)
	}
	return os.RemoveAll(directory)
}

// unlockDirs ignores errors, which the removal then meets. It closes the root.
func unlockDirs(root *os.Root) {
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		_ = root.Chmod(entry.Name(), 0o700)
		if inner, err := root.OpenRoot(entry.Name()); err == nil {
			unlockDirs(inner)
		}
	}
}
