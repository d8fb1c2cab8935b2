package module

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/modlock"
)

// stores has the store of each root that a run meets. There are several if the files are in several
// repositories, or in several directories outside any.
type stores struct {
	byRoot map[string]*store
	// named has the roots of the files that were named.
	named  map[string]bool
	doubts []doubt
	known  map[doubt]bool
}

// doubt says that a file may extend any module of a store whose address starts with some text.
type doubt struct{ root, start, path string }

func newStores() *stores {
	return &stores{byRoot: map[string]*store{}, named: map[string]bool{}, known: map[doubt]bool{}}
}

// open returns a root's store. That of a submodule is only read, unless one of its files was named.
func (ss *stores) open(root string) (*store, error) {
	if ss.byRoot[root] == nil {
		_, isRepository := modlock.Root(root)
		st, err := openStore(root, ss.named[root] || !isRepository)
		if err != nil {
			return nil, err
		}
		ss.byRoot[root] = st
	}
	return ss.byRoot[root], nil
}

func (ss *stores) close() {
	for _, st := range ss.byRoot {
		st.close()
	}
}

func (ss *stores) writable() (all []*store) {
	for _, root := range slices.Sorted(maps.Keys(ss.byRoot)) {
		if ss.byRoot[root].claim != nil {
			all = append(all, ss.byRoot[root])
		}
	}
	return all
}

func (ss *stores) doubt(root, start, path string) {
	if key := (doubt{root: root, start: start}); !ss.known[key] {
		ss.known[key], ss.doubts = true, append(ss.doubts, doubt{root, start, path})
	}
}

// moduleAt returns the module in memory that a path lies in, and the path within it.
func (ss *stores) moduleAt(path string) (*vendored, string) {
	if root, directory, name, ok := modlock.Split(path); ok && ss.byRoot[root] != nil {
		return ss.byRoot[root].modules[directory], name
	}
	return nil, ""
}

// rootsOf returns the directory of the lock that a file uses, and the one that its relative paths cannot leave.
func rootsOf(path string) (root, bound string) {
	if root, directory, _, ok := modlock.Split(path); ok {
		return root, filepath.Join(root, modlock.ModulesDir, directory)
	}
	root, _ = modlock.Root(filepath.Dir(path))
	return root, root
}

func realPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// shortPath returns a real path relative to the working directory, if it lies beneath it.
func shortPath(path string) string {
	if dir, err := realPath("."); err == nil {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) {
			return rel
		}
	}
	return path
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
