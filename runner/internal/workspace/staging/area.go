// Package staging keeps a workload's writes away from the host's files. Writes to a directory
// go to the upper directory of an overlay, and writes to a file that is granted by itself go
// to a copy. After the workload has exited, the package lists the changes and can apply them.
package staging

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/internal/undo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// These are subdirectories of sbxc's data directory. An entry of stagedDir belongs to a live
// run, or else a later run removes it. An entry of applyingDir is being applied, or else a later
// run finishes it. An entry of keptDir holds approved changes, and later runs never remove it.
const (
	stagedDir   = "staged"
	applyingDir = "applying"
	keptDir     = "kept"
)

// Area holds the writes of one run.
type Area struct {
	decider *policy.Decider
	dataDir string
	// workspace names the run in a message about its journal.
	workspace string
	// dir is the area's directory. It is empty if Close must not remove it.
	dir string
	// lock holds an flock on dir, which shows other runs that this one is alive.
	lock   *os.File
	layers []layer
	// mounted holds the paths at which another mount covers a layer.
	mounted map[string]bool
	// atLaunch holds the state of the host's files at launch. It is nil in a dry run.
	atLaunch map[string]fileState
	// indexes holds the digest of each git index at launch.
	indexes map[string]string
	// prepared holds the state of each file that the launch put in an upper directory.
	prepared map[string]fileState
	watcher  *watcher
	// undoHeader is nil unless the changes can be undone, and warn is then set.
	undoHeader *undo.Header
	warn       func(string)
}

// layer is one mount whose writes are staged.
type layer struct {
	// source is the path on the host, and upper the path in the area that receives the writes.
	source, upper string
	// path is where the workload sees the layer. It differs from source for a state path.
	path  string
	state bool
	// copied is the initial state of the copy of a single file. It is zero for a directory.
	copied fileState
}

// Open creates an area in sbxc's data directory, and removes the areas of dead runs. The
// changes can be applied only if reviewed is set.
func Open(dataDir, workspace string, decider *policy.Decider, reviewed bool) (*Area, error) {
	// All are created now, because the disk may be full by the time that they are needed.
	for _, name := range [...]string{stagedDir, applyingDir, keptDir} {
		if err := os.MkdirAll(filepath.Join(dataDir, name), 0o700); err != nil {
			return nil, err
		}
	}
	a := &Area{
		decider: decider, dataDir: realPath(dataDir), workspace: workspace,
		mounted: map[string]bool{}, indexes: map[string]string{}, prepared: map[string]fileState{},
	}
	a.watcher = newWatcher(a.mounted)
	if reviewed {
		a.atLaunch = map[string]fileState{}
	}
	parent := filepath.Join(a.dataDir, stagedDir)
	// This lock keeps another launch from removing the new directory before it is locked.
	parentLock, err := lock(parent, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(parent)
	if a.dir, err = os.MkdirTemp(parent, "run-"); err == nil {
		a.lock, err = lock(a.dir, unix.LOCK_EX)
	}
	parentLock.Close()
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	for _, entry := range entries {
		if dead, err := lock(filepath.Join(parent, entry.Name()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			// If this fails, the next run tries again.
			_ = fileat.RemoveAll(dead.Name())
			dead.Close()
		}
	}
	// overlayfs needs user extended attributes, with which it marks a replaced directory as
	// opaque.
	if err := unix.Setxattr(a.dir, "user.sbxc", nil, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("%s does not support extended attributes: %w", parent, err), a.Close())
	}
	return a, nil
}

func realPath(abs string) string { return new(hostpath.Resolver).Resolve(abs).Path }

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

// RedirectWrites changes the mounts so that no write reaches a file on the host.
func (a *Area) RedirectWrites(mounts []protocol.Mount) error {
	for i := range mounts {
		m := &mounts[i]
		a.mounted[m.Path] = true
		host := m.Backing == policy.BackedByHost && !m.Special && !m.Devices
		if !m.Rights.Has(policy.MayWrite) || !host && m.Backing != policy.BackedByState {
			continue
		}
		if err := a.divert(m, filepath.Join(a.dir, strconv.Itoa(i))); err != nil {
			return fmt.Errorf("%s: %w", m.Path, err)
		}
	}
	return nil
}

func (a *Area) divert(m *protocol.Mount, layerDir string) error {
	l := layer{source: m.Source, upper: filepath.Join(layerDir, "upper"), path: m.Path, state: m.Backing == policy.BackedByState}
	original := stateOf(unix.AT_FDCWD, m.Source)
	err := os.Mkdir(layerDir, 0o700)
	if err == nil && m.File {
		m.Source, err = l.upper, copyVersion(&Version{File: l.source, Mode: original.mode}, unix.AT_FDCWD, l.upper, false)
		l.copied = stateOf(unix.AT_FDCWD, l.upper)
	} else if err == nil {
		// The root of an overlay has the mode of its upper directory.
		m.Stage = &protocol.Staged{Upper: l.upper, Work: filepath.Join(layerDir, "work")}
		err = errors.Join(os.Mkdir(m.Stage.Work, 0o700), os.Mkdir(l.upper, 0o777))
		if original.exists {
			err = errors.Join(err, os.Chmod(l.upper, original.mode.Perm()))
		} else {
			// A directory that does not exist yet is shown as an empty one.
			m.Source = filepath.Join(layerDir, "lower")
			err = errors.Join(err, os.Mkdir(m.Source, 0o700))
			a.prepared[l.upper] = stateOf(unix.AT_FDCWD, l.upper)
		}
	}
	a.layers = append(a.layers, l)
	return err
}

// Close discards whatever is still staged. The sandbox must have exited.
func (a *Area) Close() error {
	a.watcher.close()
	if a.lock != nil {
		defer a.lock.Close()
	}
	if a.dir == "" {
		return nil
	}
	return fileat.RemoveAll(a.dir)
}
