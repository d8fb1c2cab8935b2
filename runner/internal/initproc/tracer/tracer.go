// Package tracer observes a workload's system calls with ptrace, from the sandbox's init. It
// changes no argument and no result, so it enforces nothing. A hostile workload can mislead
// it.
//
// The kernel ties a tracee to one tracing thread, so all calls to a Tracer must come from one
// goroutine that is locked to its thread.
package tracer

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const ptraceOptions = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC

// syscallStop is the stop signal at the entry and the exit of a call.
const syscallStop = unix.SIGTRAP | 0x80

// Tracer follows one workload.
type Tracer struct {
	// proc is a descriptor of the sandbox's /proc.
	proc   int
	filter *filter
	report func(*protocol.Traced)
	// seen holds the successful uses that have been reported. It is nil if only failures are
	// reported.
	seen map[pathUse]bool
	// calls holds the call that each thread is in, or was in last.
	calls map[int]*call
	// obstacles holds those that have been reported.
	obstacles map[protocol.Obstacle]bool
	// missing holds the last paths that did not exist.
	missing []string
	// arguments holds the absolute paths that each process was started with.
	arguments map[int][]string
	// attaching is the command's pid, until the SIGCONT that Attach sends has arrived.
	attaching int
}

// New prepares to trace the workload of a launch.
func New(launch *protocol.Launch, proc int, report func(*protocol.Traced)) (*Tracer, error) {
	filter, err := newFilter(launch.Seccomp)
	if err != nil {
		return nil, err
	}
	t := &Tracer{proc: proc, filter: filter, report: report, calls: map[int]*call{}, obstacles: map[protocol.Obstacle]bool{}, arguments: map[int][]string{}}
	if launch.Trace.Successes {
		t.seen = map[pathUse]bool{}
	}
	return t, nil
}

// Attach takes over a child that called PTRACE_TRACEME and then execve. Job control needs
// PTRACE_LISTEN, which works only after PTRACE_SEIZE. So Attach detaches from the child with
// SIGSTOP, and seizes it before it has run an instruction.
func (t *Tracer) Attach(pid int, program string) error {
	if err := awaitStop(pid); err != nil {
		return err
	}
	t.noteArguments(pid)
	t.reportLoaded(pid, t.absolutePath(pid, unix.AT_FDCWD, program))
	if err := ptrace(unix.PTRACE_DETACH, pid, 0, uintptr(unix.SIGSTOP)); err != nil {
		return os.NewSyscallError("ptrace", err)
	}
	if err := awaitStop(pid); err != nil {
		return err
	}
	if err := ptrace(unix.PTRACE_SEIZE, pid, 0, ptraceOptions); err != nil {
		return os.NewSyscallError("ptrace", err)
	}
	// Go's SIGCHLD handler would run at every ptrace stop. The default action discards the
	// signal.
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	t.attaching = pid
	return os.NewSyscallError("kill", unix.Kill(pid, unix.SIGCONT))
}

// awaitStop waits until a child stops. If the child exits instead, awaitStop does not reap it.
func awaitStop(pid int) error {
	for {
		var info unix.Siginfo
		const exited, killed, dumped = 1, 2, 3
		switch err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("waitid", err)
		case info.Code == exited || info.Code == killed || info.Code == dumped:
			return fmt.Errorf("process %d exited before it could be traced", pid)
		default:
			return nil
		}
	}
}

// Handle takes a status from wait4, and resumes the thread as if it were not traced. It
// reports whether the thread stays stopped for job control, as after Ctrl-Z.
func (t *Tracer) Handle(tid int, status unix.WaitStatus) (suspended bool) {
	signal, event := status.StopSignal(), int(status>>16)
	if !status.Stopped() {
		delete(t.calls, tid)
		delete(t.arguments, tid)
		return false
	}
	// Each request fails only for a thread that has been killed meanwhile.
	switch {
	case signal == syscallStop:
		t.onSyscallStop(tid)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP && tid != t.attaching:
		_ = ptrace(unix.PTRACE_LISTEN, tid, 0, 0)
		return true
	case event == unix.PTRACE_EVENT_EXEC:
		t.noteArguments(tid)
		// A thread that calls execve takes over the id of its thread group leader.
		if former, err := unix.PtraceGetEventMsg(tid); err == nil && int(former) != tid {
			t.calls[tid] = t.calls[int(former)]
			delete(t.calls, int(former))
		}
	case event != 0:
	case signal == unix.SIGCONT && tid == t.attaching:
		t.attaching = 0
	default:
		_ = ptrace(unix.PTRACE_SYSCALL, tid, 0, uintptr(signal))
		return false
	}
	_ = ptrace(unix.PTRACE_SYSCALL, tid, 0, 0)
	return false
}

// syscallInfo is the kernel's struct ptrace_syscall_info.
type syscallInfo struct {
	op   uint8
	arch uint32
	_    [2]uint64
	// value is the call's number at its entry, and its result at its exit.
	value uint64
	args  [6]uint64
}

func (t *Tracer) onSyscallStop(tid int) {
	var info syscallInfo
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	c := t.calls[tid]
	switch {
	case errno != 0:
	case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY:
		if c == nil {
			c = new(call)
			t.calls[tid] = c
		}
		*c = call{tid: tid, arch: info.arch, number: uint32(info.value), name: t.filter.names[uint32(info.value)], args: info.args}
		t.onEntry(c)
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT && c != nil:
		if result := int64(info.value); result < 0 && result > -4096 {
			c.errno = syscall.Errno(-result)
		}
		t.onExit(c)
	}
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
