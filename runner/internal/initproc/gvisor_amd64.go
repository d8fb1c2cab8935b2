package initproc

import "golang.org/x/sys/unix"

// removingCalls take a name out of a directory.
var removingCalls = [...]uint32{unix.SYS_UNLINK, unix.SYS_RMDIR, unix.SYS_RENAME, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
