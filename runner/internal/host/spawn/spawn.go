// Package spawn starts a process that makes a list of system calls between fork
// and exec, which Go's own fork cannot do. The child shares the parent's memory
// and uses no stack, so it costs the same however large the parent is.
package spawn

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is one system call, laid out as the assembly reads it.
type call struct {
	number uintptr
	args   [6]uintptr
	result uintptr
}

// Script is what the child does. The first call that fails ends it.
type Script struct {
	// OldKernel lets [Script.Start] work without clone3. The script must then ask for no namespace, cgroup or foreground.
	OldKernel bool

	calls []call
	names []string
	// held keeps everything that the calls point to alive, and off the stack.
	held []unsafe.Pointer
}

// Error is a call of a script that failed.
type Error struct {
	Step  string
	Errno syscall.Errno
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Step, e.Errno) }

// Unwrap returns the error number.
func (e *Error) Unwrap() error { return e.Errno }

// The steps that every script has.
const (
	StepClone = "clone"
	StepExec  = "exec"
)

// Call adds a system call. The step names it in errors.
func (s *Script) Call(step string, number uintptr, args ...uintptr) {
	c := call{number: number}
	copy(c.args[:], args)
	s.calls, s.names = append(s.calls, c), append(s.names, step)
}

// Ref returns the address of a value, for an argument of a call.
func Ref[T any](s *Script, value *T) uintptr {
	s.held = append(s.held, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

// Text returns the address of a C string. The text must hold no NUL.
func (s *Script) Text(text string) uintptr {
	return Ref(s, &append([]byte(text), 0)[0])
}

func (s *Script) texts(list []string) uintptr {
	pointers := make([]uintptr, len(list)+1)
	for i, text := range list {
		pointers[i] = s.Text(text)
	}
	return Ref(s, &pointers[0])
}

// JoinForeground makes the child's own process group the foreground of the
// terminal on descriptor 0.
func (s *Script) JoinForeground() {
	// The kernel stores the child's id here when it makes the child.
	s.Call("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSPGRP, childID)
}

// childID is a placeholder in a call for the address of the child's process id.
const childID = ^uintptr(0) - 1

// Unblock unblocks all signals. The child starts with all of them blocked.
func (s *Script) Unblock() {
	s.Call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, Ref(s, new(uint64)), 0, 8)
}

// Exec adds the last call.
func (s *Script) Exec(program string, args, env []string) {
	s.Call(StepExec, unix.SYS_EXECVE, s.Text(program), s.texts(args), s.texts(env))
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags      uint64
	_          uint64 // pidfd
	childTID   uint64
	_          uint64 // parent_tid
	exitSignal uint64
	_          [5]uint64 // stack, stack_size, tls, set_tid and set_tid_size
	cgroup     uint64
}

// cloneAndRun calls clone3 or clone, with two arguments. The child makes the calls, stores each result, and
// exits at the first that fails. It returns the child's id or a negated error number.
func cloneAndRun(number, first, second uintptr, calls *call, count uintptr) int

// Start runs the script in a new process, and returns once that has called exec.
// Namespaces are CLONE_NEW* flags. The process starts in the cgroup v2 directory that
// cgroup is open on, unless that is negative.
func (s *Script) Start(namespaces uint64, cgroup int) (pid int, err error) {
	id := new(int32)
	args := &cloneArgs{
		flags:      unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_CLEAR_SIGHAND | unix.CLONE_CHILD_SETTID | namespaces,
		childTID:   uint64(Ref(s, id)),
		exitSignal: uint64(unix.SIGCHLD),
	}
	if cgroup >= 0 {
		args.flags, args.cgroup = args.flags|unix.CLONE_INTO_CGROUP, uint64(cgroup)
	}
	for i := range s.calls {
		if s.calls[i].args[2] == childID {
			s.calls[i].args[2] = uintptr(args.childTID)
		}
	}
	if pid = s.clone(args); pid < 0 {
		return 0, &Error{StepClone, syscall.Errno(-pid)}
	}
	for i, c := range s.calls {
		if errno := -int(c.result); errno > 0 && errno < 4096 {
			Reap(pid)
			return 0, &Error{s.names[i], syscall.Errno(errno)}
		}
	}
	return pid, nil
}

// Run runs the script on the calling thread, which must be locked.
func (s *Script) Run() error {
	defer runtime.KeepAlive(s)
	for i, c := range s.calls {
		if _, _, errno := unix.RawSyscall6(c.number, c.args[0], c.args[1], c.args[2], c.args[3], c.args[4], c.args[5]); errno != 0 {
			return &Error{s.names[i], errno}
		}
	}
	return nil
}

// Become is [Script.Run] for a script that ends with an exec. It returns only if a call fails.
func (s *Script) Become() *Error {
	if failed, ok := errors.AsType[*Error](s.Run()); ok {
		return failed
	}
	return &Error{StepExec, unix.EINVAL}
}

// Inherit makes the descriptors the child's 0, 1, 2 and so on, and closes all others
// at exec. The returned function must be called once the script has run.
func (s *Script) Inherit(fds ...int) (release func()) {
	var releases []func()
	for i, fd := range fds {
		// After a failure the descriptor is -1, which fails the call.
		fd, release, _ := OutOfTheWay(fd, len(fds))
		releases = append(releases, release)
		s.Call("pass on a descriptor", unix.SYS_DUP3, uintptr(fd), uintptr(i), 0)
	}
	s.Call("close other descriptors", unix.SYS_CLOSE_RANGE, uintptr(len(fds)), math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC)
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// OutOfTheWay returns a descriptor, or a copy of it if [Script.Inherit] would overwrite it with one of count others.
// The returned function must be called once the script has run.
func OutOfTheWay(fd, count int) (_ int, release func(), err error) {
	if fd < 0 || fd >= count {
		return fd, func() {}, nil
	}
	moved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, count)
	if err != nil {
		return -1, func() {}, err
	}
	return moved, func() { unix.Close(moved) }, nil
}

func (s *Script) clone(args *cloneArgs) int {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer blockSignals()()
	pid := cloneAndWait(unix.SYS_CLONE3, Ref(s, args), unsafe.Sizeof(*args), &s.calls[0], uintptr(len(s.calls)))
	if pid == -int(unix.ENOSYS) && s.OldKernel {
		s.resetHandlers()
		pid = cloneAndWait(unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_VFORK|uintptr(unix.SIGCHLD), 0, &s.calls[0], uintptr(len(s.calls)))
	}
	runtime.KeepAlive(s)
	return pid
}

// resetHandlers starts the script with calls that take the place of CLONE_CLEAR_SIGHAND.
func (s *Script) resetHandlers() {
	const lastSignal = 64
	calls, names, defaultAction := s.calls, s.names, Ref(s, new([4]uint64))
	s.calls, s.names = nil, nil
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			s.Call("reset a signal's handler", unix.SYS_RT_SIGACTION, uintptr(signal), defaultAction, 0, 8)
		}
	}
	s.calls, s.names = append(s.calls, calls...), append(s.names, names...)
}

// blockSignals blocks all signals on the calling thread, which must be locked.
func blockSignals() (restore func()) {
	var all, previous unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	// Neither call can fail: their arguments are valid.
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous)
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) }
}

// cloneAndWait tells Go's scheduler that the thread may block. Another command of a session can stop the child before
// its exec, and the next garbage collection would then stop the whole process.
//
//go:nosplit
func cloneAndWait(number, first, second uintptr, calls *call, count uintptr) int {
	entersyscall()
	pid := cloneAndRun(number, first, second, calls, count)
	exitsyscall()
	return pid
}

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// Reap waits for a child to end, and returns its status.
func Reap(pid int) unix.WaitStatus {
	var status unix.WaitStatus
	for {
		if _, err := unix.Wait4(pid, &status, 0, nil); err != unix.EINTR { //nolint:errorlint // a bare errno
			return status
		}
	}
}
