package fileat

import (
	"bytes"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// MaxTick is more than the clock from which files get their times can lag behind.
const MaxTick = 20 * time.Millisecond

// SameContent reports whether two files have one type, and the same bytes or target.
func SameContent(dirA int, a string, dirB int, b string) bool {
	var first, second unix.Stat_t
	if unix.Fstatat(dirA, a, &first, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Fstatat(dirB, b, &second, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	switch kind := first.Mode & unix.S_IFMT; {
	case kind != second.Mode&unix.S_IFMT || first.Size != second.Size:
		return false
	case kind == unix.S_IFLNK:
		one, errA := Readlink(dirA, a)
		other, errB := Readlink(dirB, b)
		return errA == nil && errB == nil && one == other
	case kind != unix.S_IFREG || first.Ino == second.Ino && first.Dev == second.Dev:
		return true
	}
	fileA, err := Open(dirA, a, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer fileA.Close()
	fileB, err := Open(dirB, b, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer fileB.Close()
	return sameBytes(fileA, fileB, min(first.Size+1, 64<<10))
}

func sameBytes(a, b io.Reader, bufferSize int64) bool {
	for one, other := make([]byte, bufferSize), make([]byte, bufferSize); ; {
		n, errA := io.ReadFull(a, one)
		m, errB := io.ReadFull(b, other)
		if same := bytes.Equal(one[:n], other[:m]); !same || errA != nil || errB != nil {
			return same && errors.Is(errA, errB)
		}
	}
}

// AwaitTick waits until the kernel's coarse clock, from which files get their times, has passed a time that
// is about now, in nanoseconds. A later change then gets a later timestamp.
func AwaitTick(nanos int64) {
	var coarse unix.Timespec
	for unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &coarse) == nil && coarse.Nano() <= nanos && nanos-coarse.Nano() < int64(10*MaxTick) {
		time.Sleep(500 * time.Microsecond)
	}
}
