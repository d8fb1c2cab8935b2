package bundle

import "golang.org/x/sys/unix"

// swap exchanges two directories.
func swap(a, b string) error {
	if unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	return swapInSteps(a, b)
}
