package gvisor

import "golang.org/x/sys/unix"

// removalSyscalls are the system calls that remove a name from a directory.
var removalSyscalls = [...]uint32{unix.SYS_UNLINK, unix.SYS_RMDIR, unix.SYS_RENAME, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
