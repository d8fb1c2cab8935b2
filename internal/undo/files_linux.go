package undo

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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

func (e entry) open(flags int) (*os.File, error) {
	// Without O_NONBLOCK, a FIFO or a lease would hold the caller up.
	fd, err := unix.Openat(e.dir, e.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), e.name), nil
}

func (e entry) names() ([]string, error) {
	dir, err := e.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

func (e entry) readlink() (string, error) {
	var target [unix.PathMax]byte
	size, err := unix.Readlinkat(e.dir, e.name, target[:])
	return string(target[:max(size, 0)]), err
}

// descriptorPath returns the path of an open file. proc is the path of /proc.
func descriptorPath(proc string, fd int) string { return proc + "/self/fd/" + strconv.Itoa(fd) }

// missing reports whether an error means that there is no such file. A link in place of a directory gives ENOTDIR.
func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// duplicate copies a file of any type but a directory to a new name, with mode 0600.
func duplicate(from, to entry) error {
	stat, err := from.stat()
	if err != nil {
		return err
	}
	switch kind := stat.Mode & unix.S_IFMT; kind {
	case unix.S_IFLNK:
		target, err := from.readlink()
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, to.dir, to.name)
	case unix.S_IFREG:
		if err = copyContent(from, to, unix.O_CREAT|unix.O_EXCL); err != nil && !errors.Is(err, unix.EEXIST) {
			_ = unix.Unlinkat(to.dir, to.name, 0) // the copy's error is the one to report
		}
		return err
	default:
		return unix.Mknodat(to.dir, to.name, kind|0o600, int(stat.Rdev))
	}
}

func copyContent(from, to entry, flags int) error {
	source, err := from.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.open(unix.O_WRONLY | flags)
	if err != nil {
		return err
	}
	// This uses copy_file_range, which shares the blocks where the file system can.
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// sameContent reports whether two files have one type, and the same bytes or target.
func sameContent(a, b entry) bool {
	first, errA := a.stat()
	second, errB := b.stat()
	switch {
	case errA != nil || errB != nil || first.Mode&unix.S_IFMT != second.Mode&unix.S_IFMT || first.Size != second.Size:
		return false
	case first.Ino == second.Ino && first.Dev == second.Dev:
		return true
	case first.Mode&unix.S_IFMT == unix.S_IFLNK:
		one, errA := a.readlink()
		other, errB := b.readlink()
		return errA == nil && errB == nil && one == other
	case first.Mode&unix.S_IFMT != unix.S_IFREG:
		return true
	}
	var files [2]*os.File
	for i, e := range [...]entry{a, b} {
		file, err := e.open(unix.O_RDONLY)
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
	}
	size := min(first.Size+1, 64<<10)
	for one, other := make([]byte, size), make([]byte, size); ; {
		n, errA := io.ReadFull(files[0], one)
		m, errB := io.ReadFull(files[1], other)
		if same := bytes.Equal(one[:n], other[:m]); !same || errA != nil || errB != nil {
			return same && errors.Is(errA, errB)
		}
	}
}

// extendedAttributes returns those of a file's extended attributes that a workload can change: the user's
// and the ACLs. The path must end in a name, which is not followed.
func extendedAttributes(path string) (extended map[string]string) {
	if size, _ := unix.Llistxattr(path, nil); size <= 0 {
		return nil
	}
	buffer := make([]byte, 64<<10)
	size, _ := unix.Llistxattr(path, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		}
		if size, err := unix.Lgetxattr(path, name, buffer); err == nil {
			if extended == nil {
				extended = map[string]string{}
			}
			extended[name] = string(buffer[:size])
		}
	}
	return extended
}

func (e entry) extendedAttributes(proc string) map[string]string {
	return extendedAttributes(descriptorPath(proc, e.dir) + "/" + e.name)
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
