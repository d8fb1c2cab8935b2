package broker

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// renameStaged renames a directory of a staged grant. An overlay in a user namespace refuses to rename a
// directory that exists in its lower layer, so the broker makes a new one and moves the entries.
func renameStaged(from, to *name) error {
	if to.Exists {
		// As rename does, this replaces only an empty directory.
		if err := unix.Unlinkat(to.Dir, to.Base, unix.AT_REMOVEDIR); err != nil {
			return err
		}
	}
	err := OverridingModes(func() error { return moveEntries(from.Dir, from.Base, to.Dir, to.Base) })
	if err != nil && to.Exists {
		_ = unix.Mkdirat(to.Dir, to.Base, to.Stat.Mode&0o7777)
	}
	return err
}

// moveEntries moves everything back if it fails.
func moveEntries(fromParent int, fromBase string, toParent int, toBase string) error {
	fd, err := hostpath.Open(fromParent, fromBase, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	source := os.NewFile(uintptr(fd), fromBase)
	defer source.Close()
	var stat unix.Stat_t
	names, err := source.Readdirnames(-1)
	if err = errors.Join(err, unix.Fstat(fd, &stat)); err != nil {
		return err
	}
	if err := unix.Mkdirat(toParent, toBase, 0o700); err != nil {
		return err
	}
	target, err := hostpath.Open(toParent, toBase, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	moved := 0
	for ; moved < len(names); moved++ {
		if err = unix.Renameat(fd, names[moved], target, names[moved]); errors.Is(err, unix.EXDEV) {
			err = moveEntries(fd, names[moved], target, names[moved])
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = unix.Unlinkat(fromParent, fromBase, unix.AT_REMOVEDIR)
	}
	if err == nil {
		return errors.Join(unix.Chmod(ownPath(target), stat.Mode&0o7777), unix.UtimesNano(ownPath(target), []unix.Timespec{stat.Atim, stat.Mtim}))
	}
	for _, name := range names[:moved] {
		err = errors.Join(err, unix.Renameat(target, name, fd, name))
	}
	return errors.Join(err, unix.Unlinkat(toParent, toBase, unix.AT_REMOVEDIR))
}

// checkStagedLink takes back a new link to a git object if making it has changed the object's inode number, as
// an overlay's copy-up does. git clone dies of that, but copies the objects if the link fails.
func checkStagedLink(from, to *name) error {
	isObject := from.Stat.Mode&0o222 == 0 && strings.Contains(from.Path, "/objects/") && strings.Contains(to.Path, "/objects/")
	var stat unix.Stat_t
	if !isObject || unix.Fstatat(to.Dir, to.Base, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || fileat.InodeOf(&stat) == fileat.InodeOf(&from.Stat) {
		return nil
	}
	return cmp.Or(unix.Unlinkat(to.Dir, to.Base, 0), error(unix.EXDEV))
}

func sameMount(a, b int) bool {
	var first, second unix.Statx_t
	err := errors.Join(unix.Statx(a, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &first), unix.Statx(b, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &second))
	return err == nil && first.Mnt_id == second.Mnt_id
}
