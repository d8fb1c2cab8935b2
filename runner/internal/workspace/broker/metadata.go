package broker

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// This file has the calls that change an existing file without opening it.

// maxAttributeSize is the kernel's XATTR_SIZE_MAX.
const maxAttributeSize = 64 << 10

// changeFile decides on a change to a file, and applies it to a path that leads to exactly that file.
func changeFile(c *call, change Change, n *name, apply func(path string) error) reply {
	if n == nil || !c.broker.brokers(n.Region()) {
		return passOn
	} else if n.Dir >= 0 && !n.Exists {
		return result(unix.ENOENT)
	}
	if refused := n.CheckModify(n.Type()); refused != nil {
		return c.refuse(refused)
	}
	// The mode or the ACL of a directory must not keep the watcher from a denied file that is in it already.
	if n.Type() == unix.S_IFDIR && c.number != unix.SYS_UTIMENSAT {
		c.broker.CatchUp(0)
	}
	change.Entry = &n.Entry
	return c.apply(change, func() reply {
		file, err := openForChange(c, n, func(file int) error {
			if int(n.Stat.Uid) == unix.Geteuid() {
				return nil
			}
			return unix.Faccessat2(cwd, ownPath(file), unix.W_OK, unix.AT_EACCESS)
		})
		if err != nil {
			return result(err)
		}
		return result(apply(ownPath(file)))
	})
}

func truncate(c *call, ref reference, length int64) reply {
	n := lookupFile(c, ref)
	if n != nil && n.Exists && n.Type() != unix.S_IFREG || length < 0 {
		return passOn
	}
	return changeFile(c, Change{Kind: Write}, n, func(path string) error {
		if limit := c.broker.FileSize; limit == 0 || uint64(length) <= limit || length <= n.Stat.Size {
			return unix.Truncate(path, length)
		}
		if process, err := c.status("Tgid", 10); err == nil {
			// The kernel sends this signal to a process that exceeds RLIMIT_FSIZE.
			_ = unix.Tgkill(process, int(c.tid), unix.SIGXFSZ)
		}
		return unix.EFBIG
	})
}

// allocate tells the observers of fallocate, which can fill a disk in one call.
func allocate(c *call) reply {
	const frees = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_COLLAPSE_RANGE | unix.FALLOC_FL_INSERT_RANGE
	if len(c.broker.Observers) == 0 || c.int(1)&frees != 0 || int64(c.args[3]) <= 0 {
		return passOn
	}
	fd, err := c.copyDescriptor(c.int(0))
	if err != nil {
		return passOn
	}
	entry := c.broker.twinEntry(fd)
	if entry == nil {
		return passOn
	}
	return c.apply(Change{Kind: Allocate, Entry: entry, Opened: fd, Length: int64(c.args[3])}, func() reply { return passOn })
}

func chmod(c *call, ref reference, mode uint32) reply {
	n := lookupFile(c, ref)
	switch {
	case mode&unix.S_ISGID != 0:
		return setGroupBit(c, n, mode)
	case n == nil || !n.Exists || !c.broker.brokers(n.Region()):
	case n.Type() == unix.S_IFLNK:
		return result(unix.EOPNOTSUPP)
	// Package managers set the mode that a linked file has already. That needs no copy.
	case n.Stat.Nlink > 1 && n.Type() == unix.S_IFREG && n.Stat.Mode&0o7777 == mode&0o7777 && n.Guard() == nil && int(n.Stat.Uid) == unix.Geteuid():
		return result(nil)
	}
	return changeFile(c, Change{Kind: Alter, SetsMode: true, Mode: mode & 0o7777}, n, func(path string) error { return unix.Chmod(path, mode) })
}

func chown(c *call, ref reference, uid, gid int) reply {
	n := lookupFile(c, ref)
	// Every other group shows as one id that is not mapped. cp -a passes that back, and means no change.
	if n != nil && n.Exists && gid == int(n.Stat.Gid) && gid != unix.Getegid() {
		gid = -1
	}
	return changeFile(c, Change{Kind: Alter}, n, func(path string) error { return unix.Chown(path, uid, gid) })
}

// timeUnit is the unit of the fraction in a call's two times, in nanoseconds. utime has no fraction.
type timeUnit int64

const (
	seconds      timeUnit = 0
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
)

func setTimes(c *call, ref reference, address uint64, unit timeUnit) reply {
	n := lookupFile(c, ref)
	if n == nil {
		return passOn
	}
	var times []unix.Timespec
	if address != 0 {
		size := 16
		if unit == seconds {
			size = 8
		}
		var raw [32]byte
		if !c.read(address, raw[:2*size]) {
			return passOn
		}
		for i := range 2 {
			t := unix.Timespec{Sec: int64(binary.NativeEndian.Uint64(raw[i*size:]))}
			if unit != seconds {
				t.Nsec = int64(binary.NativeEndian.Uint64(raw[i*size+8:]))
			}
			if unit == microseconds && (t.Nsec < 0 || t.Nsec >= 1e6) {
				return passOn
			}
			t.Nsec *= int64(unit)
			times = append(times, t)
		}
	}
	return changeFile(c, Change{Kind: Alter}, n, func(path string) error { return unix.UtimesNanoAt(cwd, path, times, 0) })
}

func setxattr(c *call, ref reference) reply {
	n := lookupFile(c, ref)
	if n == nil || c.args[3] > maxAttributeSize {
		return passOn
	}
	attribute, ok := c.text(c.args[1])
	value := make([]byte, c.args[3])
	if !ok || !c.read(c.args[2], value) {
		return passOn
	}
	change := Change{Kind: Alter}
	if attribute == "system.posix_acl_access" {
		change.Mode, change.SetsMode = modeOfACL(value)
	}
	return changeFile(c, change, n, func(path string) error { return unix.Setxattr(path, attribute, value, c.int(4)) })
}

// modeOfACL returns a mode for an access ACL. Its group and other bits have what any entry but the owner's grants.
func modeOfACL(value []byte) (mode uint32, ok bool) {
	const headerSize, entrySize, ownerTag = 4, 8, 1
	for rest := value[min(headerSize, len(value)):]; len(rest) >= entrySize; rest = rest[entrySize:] {
		permissions := uint32(binary.LittleEndian.Uint16(rest[2:]) & 7)
		if binary.LittleEndian.Uint16(rest) == ownerTag {
			mode, ok = mode|permissions<<6, true
		} else {
			mode |= permissions<<3 | permissions
		}
	}
	return mode, ok
}

func removexattr(c *call, ref reference) reply {
	attribute, ok := c.text(c.args[1])
	if !ok {
		return passOn
	}
	return changeFile(c, Change{Kind: Alter}, lookupFile(c, ref), func(path string) error { return unix.Removexattr(path, attribute) })
}
