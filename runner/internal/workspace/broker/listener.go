package broker

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	tid    uint32
	_      uint32 // flags
	number uint32
	_      uint32 // arch
	_      uint64 // instruction_pointer
	args   [6]uint64
}

// reply is the answer to a call.
type reply struct {
	kind  replyKind
	errno unix.Errno
	// value is what the call returns if errno is zero.
	value int64
	// fd becomes a descriptor of the caller's.
	fd          int
	closeOnExec bool
}

type replyKind uint8

const (
	replyResult replyKind = iota
	replyFile
	replyContinue
)

// passOn has the kernel carry the call out, as it would without a broker.
var passOn = reply{kind: replyContinue}

// result is the reply for a change that the broker made or tried.
func result(err error) reply {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		errno = unix.EIO
	}
	return reply{errno: errno}
}

func (r reply) close() {
	if r.kind == replyFile {
		unix.Close(r.fd)
	}
}

// listener is the descriptor on which the filter's notifications arrive.
type listener struct {
	fd int
	// killable says that only a fatal signal interrupts a call that has been received.
	killable bool
}

// listen installs the filter on the calling thread. With CAP_SYS_ADMIN that needs no no_new_privs, so an
// OCI runtime can still start beneath it.
func listen() (listener, error) {
	filter := newFilter()
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	install := func(flags uintptr) (int, unix.Errno) {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags, uintptr(unsafe.Pointer(program)))
		return int(fd), errno
	}
	fd, errno := install(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	killable := errno == 0
	if errno == unix.EINVAL {
		fd, errno = install(0)
	}
	if errno != 0 {
		return listener{}, os.NewSyscallError("seccomp", errno)
	}
	// Since Linux 6.6 this switches between the caller and the broker on one processor, which is quicker.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return listener{fd, killable}, nil
}

// Unavailable says why no broker can serve this process's children, or returns nil if one can.
func Unavailable() error {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); strings.HasPrefix(string(scope), "3") {
		return errors.New("kernel.yama.ptrace_scope is 3")
	}
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == 0 {
		return nil
	}
	// A chain of filters can have only one listener. The thread that tries to add one ends with its goroutine.
	probed := make(chan error)
	var probe func()
	probe = func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, so it is held while another is found.
			defer runtime.UnlockOSThread()
			done := make(chan struct{})
			go func() { defer close(done); probe() }()
			<-done
			return
		}
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			var l listener
			if l, err = listen(); err == nil {
				unix.Close(l.fd)
			}
		}
		probed <- err
	}
	go probe()
	return <-probed
}

func (l listener) ioctl(request uintptr, argument unsafe.Pointer) (uintptr, error) {
	for {
		value, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(argument))
		if errno == 0 {
			return value, nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// receive waits for a call. It must not use RawSyscall: the kernel restarts the ioctl after Go's
// preemption signal, so the next garbage collection would wait for ever.
func (l listener) receive(n *notification) error {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n))
	return err
}

// poll reports whether a call arrives within some time.
func (l listener) poll(timeout time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	return n > 0
}

// waiting reports whether the caller is still in the call.
func (l listener) waiting(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// addFile gives the caller a copy of a descriptor, and returns its number there.
func (l listener) addFile(id uint64, fd int, closeOnExec bool) (int64, error) {
	request := struct {
		id                             uint64
		flags, source, target, fdFlags uint32
	}{id: id, source: uint32(fd)}
	if closeOnExec {
		request.fdFlags = unix.O_CLOEXEC
	}
	number, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
	return int64(number), err
}

// answer sends a reply, and closes its file. It returns false if the caller has left the call. The reply
// then holds what the caller is still owed: the file, or the number that it already has there.
func (l listener) answer(id uint64, r *reply) bool {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: id}
	switch r.kind {
	case replyContinue:
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case replyFile:
		number, err := l.addFile(id, r.fd, r.closeOnExec)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
			return false
		}
		// The broker's copy goes before the reply. Otherwise a program that was just written could fail
		// to start with ETXTBSY, and a flock could outlive the caller's close.
		unix.Close(r.fd)
		*r = reply{value: number, errno: result(err).errno}
	}
	response.value, response.errno = r.value, -int32(r.errno)
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
	return err == nil
}
