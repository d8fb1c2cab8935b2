package rootfs

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// WriteGenerated creates or replaces a read-only file in a mount that nothing backs.
func (r *Root) WriteGenerated(abs string, content []byte) error {
	dir, ok := r.generated[path.Dir(abs)]
	if !ok {
		return os.ErrNotExist
	}
	// The file is written in the base, where the workload cannot see a part of it.
	const temporary = "generating"
	if err := writeFile(r.base, temporary, content, 0o444); err != nil {
		return errors.Join(err, unix.Unlinkat(r.base, temporary, 0))
	}
	return os.NewSyscallError("renameat", unix.Renameat(r.base, temporary, r.base, path.Join(dir, path.Base(abs))))
}
