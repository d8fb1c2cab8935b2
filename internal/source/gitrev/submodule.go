package gitrev

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// enterSubmodule returns the top directory of the commit that a submodule is pinned to.
// The caller holds the lock.
func (r *Revision) enterSubmodule(path string, pin entry) (entry, error) {
	if top, ok := r.submodules[pin.id]; ok {
		return top, nil
	}
	for _, gitDir := range r.submoduleRepositories(path) {
		// Git would otherwise enter the submodule's own checkout, which may be gone.
		store, err := openObjects(r.root, "--git-dir="+gitDir, "--work-tree=.")
		if err != nil {
			return entry{}, err
		}
		commit, err := store.read(pin.id)
		header, _, _ := bytes.Cut(commit, []byte("\n"))
		if tree, ok := bytes.CutPrefix(header, []byte("tree ")); ok && err == nil {
			r.stores = append(r.stores, store)
			r.submodules[pin.id] = entry{dirMode, string(tree), store}
			return r.submodules[pin.id], nil
		}
		// It fails if the directory is no repository, which is not this search's concern.
		_ = store.close()
	}
	return entry{}, fmt.Errorf("it is in the submodule %s, whose commit %s this clone lacks; run git submodule update --init, and then git -C %[1]s fetch origin %[2]s", path, pin.id)
}

// submoduleRepositories lists where a submodule's objects may be: in its checkout, or, if that has been
// moved or removed, among the repository's modules. Each place lies beneath a name .git, which no commit can contain.
func (r *Revision) submoduleRepositories(path string) (gitDirs []string) {
	own := filepath.Join(r.root, path, ".git")
	if _, err := os.Lstat(own); err == nil {
		gitDirs = append(gitDirs, own)
	}
	modules, err := gitLine(r.root, "rev-parse", "--git-path", "modules")
	if err != nil {
		return gitDirs
	}
	if !filepath.IsAbs(modules) {
		modules = filepath.Join(r.root, modules)
	}
	// An unreadable directory only shortens the list.
	_ = filepath.WalkDir(modules, func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() || d.Name() != "objects" {
			return nil //nolint:nilerr // See above.
		}
		gitDirs = append(gitDirs, filepath.Dir(name))
		return fs.SkipDir
	})
	return gitDirs
}
