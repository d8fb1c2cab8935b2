//go:build linux

package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/base/statestore"
	"github.com/sbxc/sbxc/internal/undo"
)

// lockPatience allows for the children of a killed server, which hold its lock between fork and exec.
const lockPatience = 2 * time.Second

// Workspaces is the directory that has a workspace for each sandbox, under its id. One server owns it at a time.
type Workspaces struct {
	// IDSuffix ends every new id. On a replica it is the ordinal, which [ReplicaOf] reads.
	IDSuffix string

	dir   string
	lock  *os.File
	state statestore.Store
	undo  undo.Store
}

// OpenWorkspaces takes a directory over, and removes the workspaces that a killed server has left. The default lies beside sbxc's state
// directory, since no sandbox can reach inside that.
func OpenWorkspaces(dir string) (*Workspaces, error) {
	stateDir, err := statedir.Find(os.Getenv)
	if err != nil {
		return nil, err
	} else if dir == "" {
		dir = stateDir + "-workspaces"
	}
	w := &Workspaces{state: statestore.Store(stateDir), undo: undo.StoreIn(stateDir)}
	if w.dir, w.lock, err = lockDir(dir); err != nil {
		return nil, fmt.Errorf("cannot keep workspaces in %s: %w; choose another directory with --workspaces", dir, err)
	}
	entries, err := w.lock.ReadDir(-1)
	for _, entry := range entries {
		if IsID(entry.Name()) {
			err = errors.Join(err, w.Remove(filepath.Join(w.dir, entry.Name())))
		}
	}
	if err != nil {
		w.Close()
		return nil, fmt.Errorf("cannot clear the workspaces of the last server: %w", err)
	}
	return w, nil
}

func lockDir(dir string) (resolved string, lock *os.File, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", nil, err
	} else if err = os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	} else if resolved, err = filepath.EvalSymlinks(dir); err != nil {
		return "", nil, err
	} else if lock, err = os.Open(resolved); err != nil {
		return "", nil, err
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(20 * time.Millisecond) {
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return resolved, lock, nil
		} else if time.Now().After(deadline) {
			lock.Close()
			return "", nil, fmt.Errorf("another server is using it (%w)", err)
		}
	}
}

// Close lets another server have the directory.
func (w *Workspaces) Close() { w.lock.Close() }

// Create makes an empty workspace for a new id.
func (w *Workspaces) Create() (id, workspace string, err error) {
	id = newID() + w.IDSuffix
	workspace = filepath.Join(w.dir, id)
	return id, workspace, os.Mkdir(workspace, 0o700)
}

// Remove removes a workspace, and what paths.state and undo kept for it, which no other sandbox could use.
func (w *Workspaces) Remove(workspace string) error {
	entries, err := w.state.List()
	for _, entry := range entries {
		if entry.Owner != nil && entry.Owner.Workspace == workspace {
			err = errors.Join(err, removeTree(entry.Dir))
		}
	}
	for _, entry := range w.undo.Entries() {
		if entry.Workspace == workspace {
			err = errors.Join(err, removeTree(entry.Dir))
		}
	}
	return errors.Join(err, removeTree(workspace))
}
