package rootfs

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// A mask is a file or a directory without permissions. Opening one fails for a process without
// capabilities, root included, and a read-only mount keeps it so. A blank is an empty one that can be read.
const (
	fileMask  = "file-mask"
	dirMask   = "directory-mask"
	fileBlank = "file-blank"
	dirBlank  = "directory-blank"
)

type masks struct {
	// device is the device number of the base, which identifies a mask.
	device uint64
	// blankFile and blankDir describe the two blanks.
	blankFile, blankDir unix.Stat_t
	// hidden is a second copy of the whole tree. The kernel refuses to rename or
	// remove a name that is mounted on anywhere in the namespace, so a mount in this
	// copy pins a name without making renames into it cross a mount.
	hidden int
	// To copy a part of a mount, the kernel visits everything that is mounted on it. So once count has reached
	// manyMounts, copies come from early, which is the tree as it was then.
	count, early int
	// mu is held while a mount is added.
	mu sync.Mutex
}

const manyMounts = 256

// PrepareGuards must be called before Pin.
func (r *Root) PrepareGuards() error {
	hidden, err := clone(unix.AT_FDCWD, "/", 0)
	if err != nil {
		return err
	}
	if r.masks.hidden = hidden; r.Host < 0 {
		return r.attachHidden(hidden, "hidden")
	}
	// A runtime's namespace gets only the tree, and a pin must be in it.
	if err := attach(hidden, unix.AT_FDCWD, protocol.GuestPins); err != nil {
		return err
	}
	mask, err := clone(r.base, dirMask, restrictedAttr)
	if err != nil {
		return err
	}
	defer unix.Close(mask)
	return attach(mask, unix.AT_FDCWD, protocol.GuestPins)
}

// blankTime is the modification time of a blank file, the start of the year 2000. With the time of the
// launch as its ctime, no other file has the same two times.
const blankTime = 946684800

func (r *Root) makeMasks() error {
	m := &r.masks
	err := errors.Join(
		writeFile(r.base, fileMask, nil, 0), unix.Mkdirat(r.base, dirMask, 0),
		writeFile(r.base, fileBlank, nil, 0o444), unix.Mkdirat(r.base, dirBlank, 0o555),
		unix.UtimesNanoAt(r.base, fileBlank, []unix.Timespec{{Sec: blankTime}, {Sec: blankTime}}, 0),
		unix.Fstatat(r.base, fileBlank, &m.blankFile, 0), unix.Fstatat(r.base, dirBlank, &m.blankDir, 0),
	)
	m.device = m.blankFile.Dev
	return err
}

func (m *masks) isBlank(device, inode uint64) bool {
	return device == m.device && (inode == m.blankFile.Ino || inode == m.blankDir.Ino)
}

// kernelSecrets are the files in /proc from which root, even without capabilities, learns
// the kernel's addresses and the layout of the host's memory.
var kernelSecrets = [...]string{"kpagecgroup", "kpagecount", "kpageflags", "slabinfo", "timer_list", "vmallocinfo"}

// maskKernelSecrets hides the list of the caller's keys, and leaves root no more of
// /proc than an ordinary user has.
func (r *Root) maskKernelSecrets(root bool) error {
	names := []string{"keys"}
	if root {
		names = append(names, kernelSecrets[:]...)
	}
	for _, name := range names {
		if unix.Faccessat(r.Proc, name, unix.F_OK, 0) != nil {
			continue
		}
		mask, err := clone(r.base, fileMask, restrictedAttr)
		if err != nil {
			return err
		}
		err = attach(mask, r.Proc, name)
		unix.Close(mask)
		if err != nil {
			return fmt.Errorf("masking /proc/%s: %w", name, err)
		}
	}
	return nil
}

// Mask makes a path impossible to open, unless it already is.
func (r *Root) Mask(abs string) error { return r.cover(abs, fileMask, dirMask) }

// Blank makes a path read as empty, unless it already does or is masked.
func (r *Root) Blank(abs string) error { return r.cover(abs, fileBlank, dirBlank) }

// IsBlank reports whether a blank is the topmost mount on a path.
func (r *Root) IsBlank(abs string) bool {
	var stat unix.Stat_t
	return unix.Lstat(abs, &stat) == nil && r.masks.isBlank(stat.Dev, stat.Ino)
}

// BlankStat describes the one file that the workload finds at every blank path.
func (r *Root) BlankStat() *unix.Stat_t { return &r.masks.blankFile }

func (r *Root) cover(abs, file, dir string) error {
	return r.mountOver(unix.AT_FDCWD, abs, func(_ int, stat *unix.Statx_t) (int, error) {
		switch device := unix.Mkdev(stat.Dev_major, stat.Dev_minor); {
		case device == r.masks.device && stat.Mode&^unix.S_IFMT == 0, file == fileBlank && r.masks.isBlank(device, stat.Ino):
			return -1, nil
		case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
			return clone(r.base, dir, restrictedAttr)
		}
		return clone(r.base, file, restrictedAttr)
	})
}

// Protect makes a path read-only, and with that impossible to rename or link to.
func (r *Root) Protect(abs string) error {
	return r.mountOver(unix.AT_FDCWD, abs, func(target int, stat *unix.Statx_t) (int, error) {
		var fs unix.Statfs_t
		if err := unix.Fstatfs(target, &fs); err != nil || fs.Flags&unix.ST_RDONLY != 0 {
			return -1, os.NewSyscallError("fstatfs", err)
		}
		// The copy of a directory must have the masks that are in it by now.
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return clone(target, "", unix.MOUNT_ATTR_RDONLY)
		}
		return r.cloneEarly(target, abs, unix.MOUNT_ATTR_RDONLY)
	})
}

// Pin keeps a name from being renamed, removed or replaced.
func (r *Root) Pin(abs string) error {
	return r.mountOver(r.masks.hidden, "."+abs, func(target int, stat *unix.Statx_t) (int, error) {
		if stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return -1, nil
		}
		return r.cloneEarly(target, abs, 0)
	})
}

// cloneEarly copies an open path, perhaps without the masks and pins that have been mounted beneath it.
func (r *Root) cloneEarly(target int, abs string, attr uint64) (int, error) {
	if r.masks.count < manyMounts {
		return clone(target, "", attr)
	}
	source, err := hostpath.Open(r.masks.early, "."+abs, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return clone(source, "", attr)
}

// countMount keeps the early copy of the tree when the time has come.
func (r *Root) countMount() (err error) {
	if r.masks.count++; r.masks.count != manyMounts {
		return nil
	}
	if r.masks.early, err = clone(unix.AT_FDCWD, "/", 0); err != nil {
		return err
	}
	return errors.Join(propagate(r.masks.early, "", unix.MS_PRIVATE), r.attachHidden(r.masks.early, "early"))
}

// mountOver mounts on a path the tree that choose returns for it, unless that is negative.
func (r *Root) mountOver(dir int, name string, choose func(target int, stat *unix.Statx_t) (int, error)) error {
	r.masks.mu.Lock()
	defer r.masks.mu.Unlock()
	target, err := hostpath.Open(dir, name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	var stat unix.Statx_t
	if err := unix.Statx(target, "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_MODE|unix.STATX_INO, &stat); err != nil {
		return os.NewSyscallError("statx", err)
	}
	tree, err := choose(target, &stat)
	if err != nil || tree < 0 {
		return err
	}
	defer unix.Close(tree)
	// A copy of a shared mount would pass what is mounted on it back to its source.
	if r.Host >= 0 {
		if err := propagate(tree, "", unix.MS_PRIVATE); err != nil {
			return err
		}
	}
	if err := attach(tree, target, ""); err != nil {
		return err
	}
	return r.countMount()
}
