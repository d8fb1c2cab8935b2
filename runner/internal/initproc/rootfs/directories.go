package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// traverseOnlyMode is the mode of a directory that only leads to grants: it can be
// traversed but not listed, even where it inherits a Landlock right.
const traverseOnlyMode = 0o111

// directory is an open directory of the tree being built.
type directory struct {
	fd      int
	backing policy.Backing
}

// parentOf opens the directory that holds a path, making it if need be. It follows no
// link, since a workload may have left one in its state.
func (b *builder) parentOf(abs string) (parent directory, name string, err error) {
	dir, name := path.Dir(abs), path.Base(abs)
	if parent, ok := b.dirs[dir]; ok {
		return parent, name, nil
	}
	above, dirName, err := b.parentOf(dir)
	if err == nil {
		err = above.ensureMountPoint(dirName, false)
	}
	if err != nil {
		return directory{}, "", err
	}
	fd, err := hostpath.Open(above.fd, dirName, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil && above.backing == policy.BackedByState {
		err = fmt.Errorf("%w; an earlier run left something other than a directory at %s in its state, which you can remove from sbxc's data directory", err, dir)
	}
	if err != nil {
		return directory{}, "", err
	}
	b.dirs[dir] = directory{fd, cmp.Or(b.backings[dir], above.backing)}
	return b.dirs[dir], name, nil
}

// maxOpenDirs keeps the builder well within the usual limit of 1,024 descriptors.
const maxOpenDirs = 256

// closeSpareDirs closes the directories that parentOf can open again, once there are many.
func (b *builder) closeSpareDirs() {
	if len(b.dirs) < maxOpenDirs+len(b.readOnlyLater) {
		return
	}
	for abs, dir := range b.dirs {
		if abs != "/" && dir.fd != b.Proc && !slices.Contains(b.readOnlyLater, dir.fd) {
			unix.Close(dir.fd)
			delete(b.dirs, abs)
		}
	}
}

// isPrivate reports whether the directory is the sandbox's own, and so may be added to.
func (d directory) isPrivate() bool {
	return d.backing == policy.BackedByNothing || d.backing == policy.BackedByScratch || d.backing == policy.BackedByState
}

// ensureMountPoint makes a mount point, unless the directory is the host's.
func (d directory) ensureMountPoint(name string, file bool) (err error) {
	switch {
	case !d.isPrivate():
	case file:
		err = writeFile(d.fd, name, nil, 0o600)
	case d.backing == policy.BackedByNothing:
		err = unix.Mkdirat(d.fd, name, traverseOnlyMode)
	default:
		err = unix.Mkdirat(d.fd, name, 0o755)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func (b *builder) link(link protocol.Link) error {
	parent, name, err := b.parentOf(link.Path)
	if err != nil || !parent.isPrivate() {
		return err
	}
	if err := unix.Symlinkat(link.Target, parent.fd, name); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
