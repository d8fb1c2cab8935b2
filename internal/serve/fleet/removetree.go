//go:build linux

package fleet

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
)

// removeTree removes what a tenant has made, once nothing changes it any more. [os.RemoveAll] would stop at a directory
// without permissions, and needs a descriptor for each level, so a deep tree could use up the server's. This moves each
// directory to the top before it is emptied.
func removeTree(dir string) error {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return os.RemoveAll(dir)
	} else if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for pending := []string{"."}; len(pending) > 0; pending = pending[1:] {
		moved, err := emptyDir(root, pending[0])
		if err == nil && pending[0] != "." {
			err = root.Remove(pending[0])
		}
		if err != nil {
			return &fs.PathError{Op: "clear", Path: dir, Err: err}
		}
		pending = append(pending, moved...)
	}
	return os.Remove(dir)
}

// emptyDir removes a directory's files, and moves its directories to the root. It returns their new names.
func emptyDir(root *os.Root, name string) (moved []string, err error) {
	dir, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	for _, entry := range entries {
		if child := name + "/" + entry.Name(); entry.IsDir() {
			moved = append(moved, rand.Text())
			err = errors.Join(err, root.Chmod(child, 0o700), root.Rename(child, moved[len(moved)-1]))
		} else {
			err = errors.Join(err, root.Remove(child))
		}
	}
	return moved, err
}
