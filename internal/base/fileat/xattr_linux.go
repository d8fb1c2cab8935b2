package fileat

import (
	"iter"
	"strings"

	"golang.org/x/sys/unix"
)

// Xattrs yields the extended attributes that can be read of the file at a path, which is usually one beneath
// /proc/self/fd. flags is 0 or AT_SYMLINK_NOFOLLOW. A value is valid until the next one is yielded.
func Xattrs(path string, flags int) iter.Seq2[string, []byte] {
	list, get := unix.Listxattr, unix.Getxattr
	if flags == unix.AT_SYMLINK_NOFOLLOW {
		list, get = unix.Llistxattr, unix.Lgetxattr
	}
	return func(yield func(string, []byte) bool) {
		if size, _ := list(path, nil); size <= 0 {
			return
		}
		// The kernel limits both the list and a value to this size.
		buffer := make([]byte, 64<<10)
		size, _ := list(path, buffer)
		for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
			if size, err := get(path, name, buffer); err == nil && !yield(name, buffer[:size]) {
				return
			}
		}
	}
}
