package atomicdir

import "golang.org/x/sys/unix"

// exchange swaps two directories. Some file systems, such as NFS, lack RENAME_EXCHANGE.
func exchange(a, b string) error {
	if unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	return exchangeInSteps(a, b)
}
