package main

import "golang.org/x/sys/unix"

func init() {
	legacy = map[string]uintptr{
		"open": unix.SYS_OPEN, "mkdir": unix.SYS_MKDIR, "unlink": unix.SYS_UNLINK, "rmdir": unix.SYS_RMDIR,
		"rename": unix.SYS_RENAME, "link": unix.SYS_LINK, "symlink": unix.SYS_SYMLINK, "chmod": unix.SYS_CHMOD,
		"chown": unix.SYS_CHOWN, "utimes": unix.SYS_UTIMES, "access": unix.SYS_ACCESS, "mknod": unix.SYS_MKNOD,
	}
}
