package compile

import "golang.org/x/sys/unix"

// exchangeAtOnce reports whether the file system could swap two directories in one step.
func exchangeAtOnce(a, b string) bool {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) == nil
}
