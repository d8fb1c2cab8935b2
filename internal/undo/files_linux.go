package undo

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// unknownID stands for an owner or a group that the sandbox's user namespace does not map. chown ignores it.
const unknownID = -1

// attributes is what a log holds of a file.
type attributes struct {
	// mode includes the file's type. It is zero for a file that is missing.
	mode        uint32
	uid, gid    int
	size, mtime int64
	inode       uint64
	extended    map[string]string
}

func attributesOf(stat *unix.Stat_t) *attributes {
	return &attributes{mode: stat.Mode, uid: int(stat.Uid), gid: int(stat.Gid), size: stat.Size, mtime: stat.Mtim.Nano(), inode: stat.Ino}
}

func isDir(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFDIR }

// matches reports whether a file has the same type, mode, size and modification time. The inode and the
// ctime are left out, because undoing a later run changes them.
func (a *attributes) matches(stat *unix.Stat_t) bool {
	return a.mode == stat.Mode && (isDir(a.mode) || a.size == stat.Size && a.mtime == stat.Mtim.Nano())
}

// entry is a name in an open directory.
type entry struct {
	dir  int
	name string
}

func (e entry) stat() (*unix.Stat_t, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(e.dir, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	return &stat, nil
}

func (e entry) open(flags int) (*os.File, error) { return fileat.Open(e.dir, e.name, flags) }

func (e entry) names() ([]string, error) {
	dir, err := e.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// descriptorPath returns the path of an open file. proc is the path of /proc.
func descriptorPath(proc string, fd int) string { return proc + "/self/fd/" + strconv.Itoa(fd) }

// missing reports whether an error means that there is no such file. A link in place of a directory gives ENOTDIR.
func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// duplicate copies a file of any type but a directory to a new name, with mode 0600.
func duplicate(from, to entry) error { return fileat.Copy(from.dir, from.name, to.dir, to.name, nil) }

func sameContent(a, b entry) bool { return fileat.SameContent(a.dir, a.name, b.dir, b.name) }

// extendedAttributes returns those of a file's extended attributes that a workload can change: the user's
// and the ACLs.
func (e entry) extendedAttributes(proc string) (extended map[string]string) {
	for name, value := range fileat.Xattrs(descriptorPath(proc, e.dir)+"/"+e.name, unix.AT_SYMLINK_NOFOLLOW) {
		if strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_") {
			if extended == nil {
				extended = map[string]string{}
			}
			extended[name] = string(value)
		}
	}
	return extended
}

// withFile calls use with a path that leads to exactly this file, provided that it has the given mode's type.
func (e entry) withFile(mode uint32, use func(path string, stat *unix.Stat_t) error) error {
	fd, err := unix.Openat(e.dir, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	} else if stat.Mode&unix.S_IFMT != mode&unix.S_IFMT {
		return errChanged
	}
	return use(descriptorPath("/proc", fd), &stat)
}

func (e entry) chmod(mode uint32) error {
	return e.withFile(mode, func(path string, _ *unix.Stat_t) error { return unix.Chmod(path, mode&0o7777) })
}

// setAttributes gives a file the saved attributes. It sets the owner, the group and the extended attributes
// as far as the user may, and leaves a directory's times.
func (e entry) setAttributes(a *attributes) error {
	return e.withFile(a.mode, func(path string, stat *unix.Stat_t) error {
		// Each of the first two steps can change the mode.
		setMode := stat.Mode != a.mode
		if a.uid != unknownID && a.uid != int(stat.Uid) || a.gid != unknownID && a.gid != int(stat.Gid) {
			if setMode = true; unix.Chown(path, a.uid, a.gid) != nil {
				_ = unix.Chown(path, unknownID, a.gid)
			}
		}
		if kind := a.mode & unix.S_IFMT; kind != unix.S_IFLNK {
			if setMode = e.setExtended(path, stat.Mode, a.extended) || setMode; setMode {
				if err := unix.Chmod(path, a.mode&0o7777); err != nil {
					return err
				}
			}
		}
		if isDir(a.mode) || stat.Mtim.Nano() == a.mtime {
			return nil
		}
		err := unix.UtimesNano(path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(a.mtime)})
		if errors.Is(err, unix.EPERM) {
			return nil // only the owner may set the times
		}
		return err
	})
}

func (e entry) setExtended(path string, mode uint32, wanted map[string]string) (changed bool) {
	if size, _ := unix.Listxattr(path, nil); size <= 0 && len(wanted) == 0 {
		return false
	}
	// The user's attributes need the permission to read and write the file.
	if changed = mode&0o600 != 0o600; changed {
		_ = unix.Chmod(path, mode&0o7777|0o600)
	}
	present := e.extendedAttributes("/proc")
	// Setting an ACL sets the mode, so the user's attributes come first.
	for _, prefix := range [...]string{"user.", "system."} {
		for name := range present {
			if _, keep := wanted[name]; !keep && strings.HasPrefix(name, prefix) {
				changed = unix.Removexattr(path, name) == nil || changed
			}
		}
		for name, value := range wanted {
			if old, has := present[name]; (!has || old != value) && strings.HasPrefix(name, prefix) {
				changed = unix.Setxattr(path, name, []byte(value), 0) == nil || changed
			}
		}
	}
	return changed
}
