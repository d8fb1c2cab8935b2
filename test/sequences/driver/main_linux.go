// Command driver makes the batches of system calls that the sequence test sends to its standard input,
// and writes their results to its standard output. Its argument is the directory to start in.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// legacy has the numbers of the calls that take no directory descriptor.
var legacy map[string]uintptr

// The arguments are global, so that their addresses stay valid as integers.
var (
	path, path2 [unix.PathMax]byte
	attribute   = [...]byte{'u', 's', 'e', 'r', '.', 'x', 0}
	text        [8]byte
	times       [2]unix.Timespec
)

var slots [call.Slots + 1]int

var storm = flag.Bool("storm", false, "interrupt the calls with signals")

func main() {
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: driver [-storm] DIRECTORY")
	}
	if err := os.Chdir(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
	unix.Umask(0o022)
	for i := range slots {
		slots[i] = -1
	}
	slots[0] = unix.AT_FDCWD
	if *storm {
		startStorm()
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	// An empty batch of results says that the driver is ready.
	for results := []call.Result{}; ; {
		if err := out.Encode(results); err != nil {
			log.Fatal(err)
		}
		var calls []call.Call
		if err := in.Decode(&calls); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		results = results[:0]
		for _, c := range calls {
			setPath(&path, c.Path)
			setPath(&path2, c.Path2)
			if c.Race != "" {
				results = append(results, race(c))
			} else {
				results = append(results, perform(c))
			}
		}
	}
}

// setPath stores a path, in which $FD stands for the descriptor in the first slot.
func setPath(buffer *[unix.PathMax]byte, name string) {
	copy(buffer[:], cString(name))
}

func cString(name string) string {
	return strings.ReplaceAll(name, "$FD", strconv.Itoa(slots[1])) + "\x00"
}

func perform(c call.Call) call.Result {
	copy(text[:], fmt.Sprintf("%08d", c.Value))
	times[0].Sec, times[1].Sec = int64(c.Value), int64(c.Value)
	switch c.Op {
	case "read":
		return call.Result{Data: describe(slots[c.At])}
	case "mmap":
		return outcome(writeThroughMapping(slots[c.At]))
	case "bind":
		return outcome(bind(c.Path))
	}
	a := arguments(c)
	var n uintptr
	errno := unix.EINTR
	// The Go runtime's signals can interrupt a call that the broker has not yet received.
	for errno == unix.EINTR {
		n, _, errno = unix.Syscall6(a[0], a[1], a[2], a[3], a[4], a[5], 0)
	}
	if errno != 0 {
		return call.Result{Errno: unix.ErrnoName(errno), Deleted: errno == unix.EROFS && usesDeleted(c)}
	}
	if c.Op != "open" {
		return call.Result{}
	}
	result := call.Result{Data: describe(int(n))}
	unused := int(n)
	if c.Into != 0 {
		unused, slots[c.Into] = slots[c.Into], unused
	}
	_ = unix.Close(unused) // The slot may have been empty.
	return result
}

func outcome(err error) call.Result {
	if err == nil {
		return call.Result{}
	}
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		log.Fatal(err)
	}
	return call.Result{Errno: unix.ErrnoName(errno)}
}

// writeThroughMapping changes a file's first byte in a way that neither the broker nor inotify sees.
func writeThroughMapping(fd int) error {
	memory, err := unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	// A store to an empty file would raise SIGBUS.
	if n, _ := unix.Pread(fd, make([]byte, 1), 0); n == 1 {
		memory[0]++
	}
	return unix.Munmap(memory)
}

func bind(name string) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return unix.Bind(socket, &unix.SockaddrUnix{Name: name})
}

// usesDeleted reports whether a call names a file that has lost its name, or starts from such a directory.
func usesDeleted(c call.Call) bool {
	return isDeleted(slots[c.At], "") || isDeleted(slots[c.At], c.Path) || c.Path2 != "" && isDeleted(slots[c.At2], "")
}

// isDeleted looks at the file that a path leads to. An empty path means the descriptor or the working directory.
func isDeleted(fd int, name string) bool {
	link := "/proc/self/cwd"
	if name != "" {
		var err error
		if fd, err = unix.Openat(fd, name, unix.O_PATH, 0); err != nil {
			return false
		}
		defer unix.Close(fd)
	}
	if fd != unix.AT_FDCWD {
		link = fmt.Sprint("/proc/self/fd/", fd)
	}
	target, _ := os.Readlink(link) // There is no /proc outside, and no EROFS either.
	return strings.HasSuffix(target, " (deleted)")
}

// describe returns what a descriptor shows of itself and its file.
func describe(fd int) string {
	var stat unix.Stat_t
	statErr := unix.Fstat(fd, &stat)
	status, statusErr := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	onExec, onExecErr := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	content := make([]byte, 64)
	n, readErr := unix.Pread(fd, content, 0)
	return fmt.Sprintf("mode %o, status %o, close on exec %d, content %q, errors %v",
		stat.Mode, status&(unix.O_ACCMODE|unix.O_APPEND|unix.O_NONBLOCK|unix.O_PATH), onExec, content[:max(n, 0)], []error{statErr, statusErr, onExecErr, readErr})
}

// arguments returns the number of a call, and then its arguments.
func arguments(c call.Call) [6]uintptr {
	type args = [6]uintptr
	at, at2, flags, value := uintptr(slots[c.At]), uintptr(slots[c.At2]), uintptr(c.Flags), uintptr(c.Value)
	p, p2 := uintptr(unsafe.Pointer(&path)), uintptr(unsafe.Pointer(&path2))
	name, data, when := uintptr(unsafe.Pointer(&attribute)), uintptr(unsafe.Pointer(&text)), uintptr(unsafe.Pointer(&times))
	const unchanged = ^uintptr(0)
	// For chown, the value is an offset from the caller's own group.
	group := uintptr(os.Getgid()) + value
	if number, ok := legacy[c.Op]; ok && c.Legacy {
		switch c.Op {
		case "open":
			return args{number, p, flags, value}
		case "rename", "link":
			return args{number, p, p2}
		case "symlink":
			return args{number, p2, p}
		case "chown":
			return args{number, p, unchanged, group}
		case "utimes":
			return args{number, p, when}
		}
		return args{number, p, value}
	}
	switch c.Op {
	case "open":
		return args{unix.SYS_OPENAT, at, p, flags, value}
	case "write":
		return args{unix.SYS_WRITE, at, data, uintptr(len(text))}
	case "mkdir":
		return args{unix.SYS_MKDIRAT, at, p, value}
	case "mknod":
		return args{unix.SYS_MKNODAT, at, p, value}
	case "fallocate":
		return args{unix.SYS_FALLOCATE, at, flags, 0, value}
	case "unlink":
		return args{unix.SYS_UNLINKAT, at, p}
	case "rmdir":
		return args{unix.SYS_UNLINKAT, at, p, unix.AT_REMOVEDIR}
	case "rename":
		return args{unix.SYS_RENAMEAT2, at, p, at2, p2, flags}
	case "exchange":
		return args{unix.SYS_RENAMEAT2, at, p, at2, p2, unix.RENAME_EXCHANGE}
	case "link":
		return args{unix.SYS_LINKAT, at, p, at2, p2, flags}
	case "flink":
		return args{unix.SYS_LINKAT, at, p, at2, p2, unix.AT_EMPTY_PATH}
	case "symlink":
		return args{unix.SYS_SYMLINKAT, p2, at, p}
	case "chmod":
		return args{unix.SYS_FCHMODAT, at, p, value}
	case "fchmod":
		return args{unix.SYS_FCHMOD, at, value}
	case "chown":
		return args{unix.SYS_FCHOWNAT, at, p, unchanged, group, flags}
	case "fchown":
		return args{unix.SYS_FCHOWN, at, unchanged, group}
	case "truncate":
		return args{unix.SYS_TRUNCATE, p, value}
	case "ftruncate":
		return args{unix.SYS_FTRUNCATE, at, value}
	case "utimes":
		return args{unix.SYS_UTIMENSAT, at, p, when, flags}
	case "futimes":
		return args{unix.SYS_UTIMENSAT, at, 0, when}
	case "setxattr":
		return args{unix.SYS_SETXATTR, p, name, data, uintptr(len(text)), flags}
	case "lsetxattr":
		return args{unix.SYS_LSETXATTR, p, name, data, uintptr(len(text)), flags}
	case "fsetxattr":
		return args{unix.SYS_FSETXATTR, at, name, data, uintptr(len(text)), flags}
	case "removexattr":
		return args{unix.SYS_REMOVEXATTR, p, name}
	case "fremovexattr":
		return args{unix.SYS_FREMOVEXATTR, at, name}
	case "access":
		return args{unix.SYS_FACCESSAT2, at, p, value, flags}
	case "chdir":
		return args{unix.SYS_CHDIR, p}
	case "umask":
		return args{unix.SYS_UMASK, value}
	}
	log.Fatalf("unknown call %q", c.Op)
	return args{}
}
