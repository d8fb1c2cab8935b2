package fileat

import "golang.org/x/sys/unix"

// Inode identifies a file, under whichever name, for as long as it exists.
type Inode struct{ Device, Number uint64 }

// InodeOf returns the identity of the file that stat describes.
func InodeOf(stat *unix.Stat_t) Inode { return Inode{stat.Dev, stat.Ino} }

// SameFile reports whether two descriptors are open on one file.
func SameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && InodeOf(&first) == InodeOf(&second)
}
