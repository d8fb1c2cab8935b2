// Package openfile inspects the file behind a standard stream, and finds it again by its path.
package openfile

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// The kernel's fixed major device numbers.
const (
	memoryMajor       = 1
	legacyMasterMajor = 2
	consoleMajor      = 4
	ttyAliasMajor     = 5
)

// overflowUID is how a user namespace shows every owner that it does not map.
const overflowUID = 65534

// Stream describes the open file behind a standard stream. The supervisor and init both
// judge a stream by it: the first to decide what it must copy, the second to reopen the rest.
type Stream struct {
	FD int
	// Flags are those of F_GETFL.
	Flags int
	Stat  unix.Stat_t

	fileSystem int64
}

// Describe inspects a descriptor.
func Describe(fd int) (s *Stream, err error) {
	s = &Stream{FD: fd}
	if s.Flags, err = unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if err := unix.Fstat(fd, &s.Stat); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	// A file system that does not answer is none of those that are treated specially.
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) == nil {
		s.fileSystem = fs.Type
	}
	return s, nil
}

// Is reports whether the file has a type, such as S_IFIFO.
func (s *Stream) Is(fileType uint32) bool { return s.Stat.Mode&unix.S_IFMT == fileType }

// Seekable reports whether the stream is a regular file or a block device.
func (s *Stream) Seekable() bool { return s.Is(unix.S_IFREG) || s.Is(unix.S_IFBLK) }

// Anonymous reports whether the stream is a pipe or a socket, which is on none of the host's mounts.
func (s *Stream) Anonymous() bool {
	return s.fileSystem == unix.PIPEFS_MAGIC || s.fileSystem == unix.SOCKFS_MAGIC
}

// AccessMode returns the mode to reopen the stream with. A regular file cannot be written
// through a read-only mount.
func (s *Stream) AccessMode() int {
	if mode := s.Flags & unix.O_ACCMODE; mode != unix.O_RDWR || !s.Seekable() {
		return mode
	}
	return unix.O_RDONLY
}

// Foreign reports whether the file belongs to another user and does not let this thread
// write. Its permissions alone then protect its content and its metadata.
func (s *Stream) Foreign() bool {
	uid := uint32(os.Geteuid())
	return s.Stat.Uid != uid && uid != overflowUID && errors.Is(access(s.FD, unix.W_OK), unix.EACCES)
}

func access(fd int, mode uint32) error {
	return unix.Faccessat2(fd, "", mode, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
}

// Locate returns an O_PATH descriptor for the stream's file in this mount namespace. It fails
// if opening that would not give the same stream again.
func (s *Stream) Locate() (int, error) {
	if !s.sameWhenReopened() {
		return -1, errors.New("a file of this kind cannot be opened twice")
	}
	// A container's streams are often open on the null device of another mount namespace.
	name, err := os.DevNull, error(nil)
	if !isNull(&s.Stat) {
		if name, err = os.Readlink(hostpath.OfDescriptor(s.FD)); err != nil {
			return -1, err
		}
	}
	fd, err := hostpath.Open(unix.AT_FDCWD, name, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	var found unix.Stat_t
	if unix.Fstat(fd, &found) == nil && (found.Dev == s.Stat.Dev && found.Ino == s.Stat.Ino || isNull(&found) && isNull(&s.Stat)) {
		return fd, nil
	}
	unix.Close(fd)
	return -1, fmt.Errorf("%s is now another file", name)
}

func isNull(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(memoryMajor, 3)
}

func (s *Stream) sameWhenReopened() bool {
	major, minor := unix.Major(s.Stat.Rdev), unix.Minor(s.Stat.Rdev)
	switch {
	case s.Flags&unix.O_PATH != 0:
		return false
	case s.Seekable():
		// What /proc shows depends on who opens it.
		return s.AccessMode() == unix.O_RDONLY && s.fileSystem != unix.PROC_SUPER_MAGIC
	case !s.Is(unix.S_IFCHR):
		return s.Is(unix.S_IFIFO)
	case major == memoryMajor:
		// These are null, zero, full, random and urandom.
		return minor == 3 || minor == 5 || minor == 7 || minor == 8 || minor == 9
	case major == legacyMasterMajor, major == consoleMajor && minor == 0, major == ttyAliasMajor && minor != 1:
		// Opening /dev/ptmx makes a new terminal, and /dev/tty and /dev/tty0 stand for changing ones.
		return false
	}
	// Of the other devices, only a terminal is known to keep no state for each open.
	exclusive, err := unix.IoctlGetUint32(s.FD, unix.TIOCGEXCL)
	return err == nil && exclusive == 0
}

// Reopenable reports whether this thread can find the file and open it again.
func (s *Stream) Reopenable() bool {
	fd, err := s.Locate()
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	switch mode := s.AccessMode(); {
	case mode == unix.O_WRONLY:
		return access(fd, unix.W_OK) == nil
	// Init may have to open the other end of a FIFO that is read.
	case mode == unix.O_RDONLY && !s.Is(unix.S_IFIFO):
		return access(fd, unix.R_OK) == nil
	}
	return access(fd, unix.R_OK|unix.W_OK) == nil
}

// IsTTYAlias reports whether the stream was opened as /dev/tty.
func (s *Stream) IsTTYAlias() bool {
	return s.Is(unix.S_IFCHR) && s.Stat.Rdev == unix.Mkdev(ttyAliasMajor, 0)
}
