package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

var legacyChmod = []modeArg{{unix.SYS_CHMOD, 1}}

// legacyHandlers has the calls that newer architectures replaced with those that take a directory.
func legacyHandlers() map[uint32]handler {
	return map[uint32]handler{
		unix.SYS_OPEN:   when(1, writeFlags, func(c *call) reply { return open(c, c.path(0, 0), c.int(1), c.mode(2)) }),
		unix.SYS_ACCESS: when(1, unix.W_OK, func(c *call) reply { return access(c, c.path(0, 0), c.mode(1)) }),

		unix.SYS_CREAT:     always(func(c *call) reply { return open(c, c.path(0, 0), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, c.mode(1)) }),
		unix.SYS_MKDIR:     always(func(c *call) reply { return mkdir(c, c.path(0, 0), c.mode(1)) }),
		unix.SYS_MKNOD:     always(func(c *call) reply { return mknod(c, c.path(0, 0), c.mode(1)) }),
		unix.SYS_SYMLINK:   always(func(c *call) reply { return symlink(c, c.args[0], c.path(1, 0)) }),
		unix.SYS_LINK:      exclusive(func(c *call) reply { return link(c, c.path(0, 0), c.path(1, 0), 0) }),
		unix.SYS_UNLINK:    always(func(c *call) reply { return unlink(c, c.path(0, 0), 0) }),
		unix.SYS_RMDIR:     always(func(c *call) reply { return unlink(c, c.path(0, 0), unix.AT_REMOVEDIR) }),
		unix.SYS_RENAME:    exclusive(func(c *call) reply { return rename(c, c.path(0, 0), c.path(1, 0), 0) }),
		unix.SYS_CHMOD:     always(func(c *call) reply { return chmod(c, c.path(0, 0), c.mode(1)) }),
		unix.SYS_CHOWN:     always(func(c *call) reply { return chown(c, c.path(0, 0), c.int(1), c.int(2)) }),
		unix.SYS_LCHOWN:    always(func(c *call) reply { return chown(c, c.path(0, unix.AT_SYMLINK_NOFOLLOW), c.int(1), c.int(2)) }),
		unix.SYS_UTIME:     always(func(c *call) reply { return setTimes(c, c.path(0, 0), c.args[1], seconds) }),
		unix.SYS_UTIMES:    always(func(c *call) reply { return setTimes(c, c.path(0, 0), c.args[1], microseconds) }),
		unix.SYS_FUTIMESAT: always(func(c *call) reply { return setTimes(c, c.atOrDescriptor(0, 0), c.args[2], microseconds) }),
	}
}
