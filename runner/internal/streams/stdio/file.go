package stdio

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// control uses a file's descriptor without making it blocking, as Fd would.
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

// Same reports whether two writers lead to one place.
func Same(a, b io.Writer) (same bool) {
	// Comparing values of a type that has no equality panics, and means no.
	defer func() { _ = recover() }()
	if a == b {
		return true
	}
	first, second := stat(a), stat(b)
	return first != nil && second != nil && os.SameFile(first, second)
}

func stat(w io.Writer) (info fs.FileInfo) {
	if file, ok := w.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

// Duplicate returns a file another descriptor. A broken pipe on descriptor 1 or 2 ends a
// Go program, and on any other is an error.
func Duplicate(file *os.File) (duplicate *os.File, err error) {
	err = control(file, func(fd int) error {
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3); err == nil {
			duplicate = os.NewFile(uintptr(fd), file.Name())
		}
		return os.NewSyscallError("fcntl", err)
	})
	return duplicate, err
}

// ReadOnly returns a file that can be read and not written: the file itself, a terminal
// opened anew, or else nil.
func ReadOnly(file *os.File) (readOnly *os.File) {
	// Any failure leaves nil.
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
