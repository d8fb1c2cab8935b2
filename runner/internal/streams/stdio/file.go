package stdio

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/hostpath/openfile"
)

// control calls use with a file's descriptor. Unlike Fd, it does not make the file blocking.
func control(file *os.File, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if failed := conn.Control(func(fd uintptr) { err = use(int(fd)) }); failed != nil {
		return failed
	}
	return err
}

// IsPipeEnd reports whether a file is an anonymous pipe that is open with a mode, O_RDONLY or O_WRONLY.
func IsPipeEnd(file *os.File, mode int) (is bool) {
	// On any error the result stays false.
	_ = control(file, func(fd int) error {
		s, err := openfile.Describe(fd)
		is = err == nil && s.Anonymous() && s.Is(unix.S_IFIFO) && s.AccessMode() == mode
		return err
	})
	return is
}

// Remaining returns the bytes left in a regular file, and zero for any other source.
func Remaining(source io.Reader) int64 {
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			at, _ := file.Seek(0, io.SeekCurrent)
			return info.Size() - at
		}
	}
	return 0
}

// Same reports whether two writers are equal, or refer to the same file.
func Same(a, b io.Writer) (same bool) {
	// Comparing values of an uncomparable type panics. Such writers count as different.
	defer func() { _ = recover() }()
	if a == b {
		return true
	}
	first, second := stat(a), stat(b)
	return first != nil && second != nil && os.SameFile(first, second) && masterNumber(a) == masterNumber(b)
}

// masterNumber tells apart the masters of pseudo-terminals, which share the inode of /dev/ptmx.
// It returns -1 for any other writer.
func masterNumber(w io.Writer) int64 {
	number := int64(-1)
	if file, ok := w.(*os.File); ok && IsTerminal(file) {
		// On any error the number stays negative.
		_ = control(file, func(fd int) error {
			n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
			if err == nil {
				number = int64(n)
			}
			return err
		})
	}
	return number
}

func stat(w io.Writer) (info fs.FileInfo) {
	if file, ok := w.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

// Duplicate returns a new descriptor for a file. Writing to a broken pipe kills a Go program
// if the descriptor is 1 or 2, but on any other it only returns an error.
func Duplicate(file *os.File) (duplicate *os.File, err error) {
	err = control(file, func(fd int) error {
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3); err == nil {
			duplicate = os.NewFile(uintptr(fd), file.Name())
		}
		return os.NewSyscallError("fcntl", err)
	})
	return duplicate, err
}

// ReadOnly returns the file itself if it is open for reading only, a new read-only descriptor
// if it is a terminal, and otherwise nil.
func ReadOnly(file *os.File) (readOnly *os.File) {
	// On any error the result stays nil.
	_ = control(file, func(fd int) error {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
			readOnly = file
		} else if IsTerminal(file) {
			readOnly, err = os.OpenFile(hostpath.OfDescriptor(fd), os.O_RDONLY|unix.O_NOCTTY, 0)
		}
		return err
	})
	return readOnly
}

// Unread returns the number of bytes that are waiting in a pipe.
func Unread(pipe *os.File) (count int64, err error) {
	err = control(pipe, func(fd int) error {
		waiting, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
		count = int64(waiting)
		return err
	})
	return count, err
}

// WriteOffset returns where the next write to a regular file goes.
func WriteOffset(file *os.File) (offset int64, err error) {
	err = control(file, func(fd int) error {
		s, err := openfile.Describe(fd)
		if err != nil {
			return err
		} else if s.Flags&unix.O_APPEND != 0 {
			offset = s.Stat.Size
			return nil
		}
		offset, err = unix.Seek(fd, 0, unix.SEEK_CUR)
		return err
	})
	return offset, err
}
