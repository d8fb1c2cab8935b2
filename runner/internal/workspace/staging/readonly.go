package staging

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A workload can make a directory writable, change its entries, and then delete it or make it read-only again,
// as go clean -modcache does. The changes then show nothing of the first step, which applying them needs too.

const ownerWrites fs.FileMode = 0o200

// findReadOnlyDirs notes the directories whose entries change, and that their owner may not write to.
func (t *transaction) findReadOnlyDirs() {
	seen := map[string]bool{}
	for _, s := range t.steps {
		dir := filepath.Dir(s.Path)
		onlyMode := s.Before != nil && s.After != nil && s.After.Mode.IsDir()
		if seen[dir] || s.inPlace || onlyMode || !t.atLaunch[dir].exists {
			continue
		}
		seen[dir] = true
		// A directory that the host has made read-only during the run stays so.
		if mode := t.atLaunch[dir].mode; mode.IsDir() && mode&ownerWrites == 0 {
			t.readOnly[dir] = mode
		}
	}
}

func (t *transaction) openDirs() {
	for dir, mode := range t.readOnly {
		if stateOf(unix.AT_FDCWD, dir).mode == mode {
			_ = setMode(dir, mode|ownerWrites) // if this fails, so do the steps in it
		}
	}
}

func (t *transaction) closeDirs() {
	for dir, mode := range t.readOnly {
		if stateOf(unix.AT_FDCWD, dir).mode == mode|ownerWrites {
			_ = setMode(dir, mode) // it works if opening it did
		}
	}
}
