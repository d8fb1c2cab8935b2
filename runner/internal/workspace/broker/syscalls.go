package broker

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// handler is how one system call is brokered.
type handler struct {
	handle func(*call) reply
	// If mask is not zero, the call is brokered only if argument number arg has one of its bits.
	arg, mask uint32
	// exclusive is set if the decision depends on what is at a path, which another sandbox could replace.
	exclusive bool
}

const (
	cwd        = unix.AT_FDCWD
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
)

func always(handle func(*call) reply) handler { return handler{handle: handle} }

func exclusive(handle func(*call) reply) handler { return handler{handle: handle, exclusive: true} }

func when(arg, mask uint32, handle func(*call) reply) handler {
	return handler{handle: handle, arg: arg, mask: mask}
}

// handlers has every system call that the filter sends to the broker. A call that changes files and is
// missing here fails on the read-only mount.
var handlers = map[uint32]handler{}

func init() {
	maps.Copy(handlers, legacyHandlers())
	maps.Copy(handlers, map[uint32]handler{
		unix.SYS_OPENAT:     when(2, writeFlags, func(c *call) reply { return open(c, c.at(0, 0), c.int(2), c.mode(3)) }),
		unix.SYS_FACCESSAT:  when(2, unix.W_OK, func(c *call) reply { return access(c, c.at(0, 0), c.mode(2)) }),
		unix.SYS_FACCESSAT2: when(2, unix.W_OK, func(c *call) reply { return access(c, c.at(0, c.int(3)&^unix.AT_EACCESS), c.mode(2)) }),

		unix.SYS_MKDIRAT:   always(func(c *call) reply { return mkdir(c, c.at(0, 0), c.mode(2)) }),
		unix.SYS_MKNODAT:   always(func(c *call) reply { return mknod(c, c.at(0, 0), c.mode(2)) }),
		unix.SYS_SYMLINKAT: always(func(c *call) reply { return symlink(c, c.args[0], c.at(1, 0)) }),
		unix.SYS_LINKAT:    exclusive(func(c *call) reply { return link(c, c.at(0, 0), c.at(2, 0), c.int(4)) }),
		unix.SYS_UNLINKAT:  always(func(c *call) reply { return unlink(c, c.at(0, 0), c.int(2)) }),
		unix.SYS_RENAMEAT:  exclusive(func(c *call) reply { return rename(c, c.at(0, 0), c.at(2, 0), 0) }),
		unix.SYS_RENAMEAT2: exclusive(func(c *call) reply { return rename(c, c.at(0, 0), c.at(2, 0), uint(c.mode(4))) }),
		unix.SYS_BIND:      exclusive(bind),

		unix.SYS_TRUNCATE:  always(func(c *call) reply { return truncate(c, c.path(0, 0), int64(c.args[1])) }),
		unix.SYS_FALLOCATE: always(allocate),
		unix.SYS_FCHMOD:    always(func(c *call) reply { return chmod(c, c.descriptor(0), c.mode(1)) }),
		unix.SYS_FCHMODAT:  always(func(c *call) reply { return chmod(c, c.at(0, 0), c.mode(2)) }),
		unix.SYS_FCHMODAT2: always(func(c *call) reply { return chmod(c, c.at(0, c.int(3)), c.mode(2)) }),
		unix.SYS_FCHOWN:    always(func(c *call) reply { return chown(c, c.descriptor(0), c.int(1), c.int(2)) }),
		unix.SYS_FCHOWNAT:  always(func(c *call) reply { return chown(c, c.at(0, c.int(4)), c.int(2), c.int(3)) }),
		unix.SYS_UTIMENSAT: always(func(c *call) reply { return setTimes(c, c.atOrDescriptor(0, c.int(3)), c.args[2], nanoseconds) }),

		unix.SYS_SETXATTR:     always(func(c *call) reply { return setxattr(c, c.path(0, 0)) }),
		unix.SYS_LSETXATTR:    always(func(c *call) reply { return setxattr(c, c.path(0, unix.AT_SYMLINK_NOFOLLOW)) }),
		unix.SYS_FSETXATTR:    always(func(c *call) reply { return setxattr(c, c.descriptor(0)) }),
		unix.SYS_REMOVEXATTR:  always(func(c *call) reply { return removexattr(c, c.path(0, 0)) }),
		unix.SYS_LREMOVEXATTR: always(func(c *call) reply { return removexattr(c, c.path(0, unix.AT_SYMLINK_NOFOLLOW)) }),
		unix.SYS_FREMOVEXATTR: always(func(c *call) reply { return removexattr(c, c.descriptor(0)) }),
		// Programs fall back to the calls above, as they do on a kernel before Linux 6.13.
		unix.SYS_SETXATTRAT:    always(func(*call) reply { return result(unix.ENOSYS) }),
		unix.SYS_REMOVEXATTRAT: always(func(*call) reply { return result(unix.ENOSYS) }),

		// These change nothing, but outdate what the broker knows of its callers.
		unix.SYS_UMASK:  always(func(c *call) reply { c.broker.umasks.forget(); return passOn }),
		unix.SYS_CHROOT: always(func(c *call) reply { c.broker.chrooted = c.broker.ServerRoot == ""; return passOn }),
	})
}

// These are offsets in struct seccomp_data.
const numberOffset, archOffset, argsOffset = 0, 4, 16

var allow = unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

// newFilter returns the filter that sends the handlers' calls to the broker. It allows everything else:
// the bundle's filter refuses what must be refused, and a refusal takes precedence over a notification.
func newFilter() []unix.SockFilter {
	notify := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}
	filter := []unix.SockFilter{load(archOffset), jump(unix.BPF_JEQ, auditArch, 1, 0), allow, load(numberOffset)}
	// The kernel caches the verdict for a call whose arguments are not read. The others come first.
	numbers := slices.Sorted(maps.Keys(handlers))
	for _, number := range numbers {
		if h := handlers[number]; h.mask != 0 {
			filter = append(filter, jump(unix.BPF_JEQ, number, 0, 4), load(argsOffset+8*h.arg), jump(unix.BPF_JSET, h.mask, 0, 1), notify, allow)
		}
	}
	for _, number := range numbers {
		if handlers[number].mask == 0 {
			filter = append(filter, jump(unix.BPF_JEQ, number, 0, 1), notify)
		}
	}
	return append(filter, allow)
}
