package spawn

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A delegate is a copy of this process that runs a script, and then makes the system calls that it is sent. It lets
// the supervisor use files with exactly a command's rights, without a program that the policy would have to allow.
//
// It reads a [Request] and its payload from descriptor 0. It writes the call's result to descriptor 1, as a 64-bit
// number that is a negated error number on failure, and then the reply.

// BufferSize limits a request's payload and its reply.
const BufferSize = 64 << 10

// Request is one system call, in the machine's byte order.
type Request struct {
	Number uint64
	Args   [6]uint64
	// Pointers has a bit for each argument that is an offset in the buffer.
	Pointers uint64
	// Payload bytes follow the request, and are put at the start of the buffer.
	Payload uint64
	// Reply bytes from the start of the buffer follow the result of a call that succeeds.
	Reply uint64
}

// ReplyIsResult in [Request.Reply] says that the call returns the number of bytes.
const ReplyIsResult = ^uint64(0)

// delegateState is touched only by delegates, each in its own copy of the memory.
var delegateState struct {
	request Request
	result  int64
	buffer  [BufferSize]byte
}

// StartDelegate is like [Script.Start], for a script without an exec. The script must close every descriptor but the
// streams, and must leave the signals blocked, because Go's handlers cannot run in the copy. If one of its calls
// fails, the delegate exits with status 125.
func (s *Script) StartDelegate(cgroup int) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	number, first, size := uintptr(unix.SYS_CLONE), uintptr(unix.SIGCHLD), uintptr(0)
	if cgroup >= 0 {
		args := &cloneArgs{flags: unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(cgroup)}
		number, first, size = unix.SYS_CLONE3, Ref(s, args), unsafe.Sizeof(*args)
	}
	defer blockSignals()()
	id, errno := forkDelegate(number, first, size, s.calls)
	if runtime.KeepAlive(s); errno != 0 {
		return 0, &Error{StepClone, errno}
	}
	return int(id), nil
}

// The child has one thread, so it cannot use Go's scheduler or allocator. These functions therefore
// never grow the stack, and call nothing that might.

//go:nosplit
//go:norace
func forkDelegate(number, first, size uintptr, calls []call) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(number, first, size, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := range calls {
		c := &calls[i]
		if _, _, errno := syscall.RawSyscall6(c.number, c.args[0], c.args[1], c.args[2], c.args[3], c.args[4], c.args[5]); errno != 0 {
			exit(125)
		}
	}
	for {
		serveRequest()
	}
}

//go:nosplit
//go:norace
func serveRequest() {
	r, buffer := &delegateState.request, uintptr(unsafe.Pointer(&delegateState.buffer))
	transfer(unix.SYS_READ, 0, uintptr(unsafe.Pointer(r)), unsafe.Sizeof(*r))
	transfer(unix.SYS_READ, 0, buffer, uintptr(min(r.Payload, BufferSize)))
	for i := range r.Args {
		if r.Pointers&(1<<i) != 0 {
			r.Args[i] += uint64(buffer)
		}
	}
	a := &r.Args
	result, _, errno := syscall.RawSyscall6(uintptr(r.Number), uintptr(a[0]), uintptr(a[1]), uintptr(a[2]), uintptr(a[3]), uintptr(a[4]), uintptr(a[5]))
	if delegateState.result = int64(result); errno != 0 {
		delegateState.result, r.Reply = -int64(errno), 0
	} else if r.Reply == ReplyIsResult {
		r.Reply = uint64(result)
	}
	transfer(unix.SYS_WRITE, 1, uintptr(unsafe.Pointer(&delegateState.result)), 8)
	transfer(unix.SYS_WRITE, 1, buffer, uintptr(min(r.Reply, BufferSize)))
}

// transfer reads or writes all of a buffer. The delegate exits when its streams close.
//
//go:nosplit
//go:norace
func transfer(number, fd, at, size uintptr) {
	for size > 0 {
		n, _, errno := syscall.RawSyscall6(number, fd, at, size, 0, 0, 0)
		if errno != 0 || n == 0 {
			exit(0)
		}
		at, size = at+n, size-n
	}
}

//go:nosplit
//go:norace
func exit(status uintptr) {
	for {
		syscall.RawSyscall6(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0) //nolint:errcheck // If a filter refuses it, the supervisor kills the delegate.
	}
}
