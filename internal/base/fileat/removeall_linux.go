package fileat

import (
	"io/fs"
	"os"
)

// RemoveAll is [os.RemoveAll] for a tree whose directories may deny access to their owner.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(dir); err == nil {
		makeDirsWritable(root)
	}
	return os.RemoveAll(dir)
}

// makeDirsWritable gives the owner full access to every directory beneath root, and closes
// root. It ignores errors, because the removal that follows reports them.
func makeDirsWritable(root *os.Root) {
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		_ = root.Chmod(entry.Name(), 0o700)
		if inner, err := root.OpenRoot(entry.Name()); err == nil {
			makeDirsWritable(inner)
		}
	}
}
