// Package tracer watches a workload's system calls through ptrace, from the
// sandbox's init. It changes no argument and no result, so it enforces nothing, and
// a workload that sets out to mislead it can.
//
// The kernel ties a tracee to one thread, so all of it must run on a locked one.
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

const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC

// syscallStop is the stop signal at the entry and the exit of a call.
const syscallStop = unix.SIGTRAP | 0x80

// Tracer follows one workload.
type Tracer struct {
	// proc is open on the sandbox's /proc.
	proc   int
	filter *filter
	report func(*protocol.Traced)
	// seen holds the successes that were reported. It is nil if none are wanted.
	seen map[sighting]bool
	// calls holds the call that each thread is in, or was in last.
	calls map[int]*call
	// waking is the command, until the signal that ends its attachment has come.
	waking int
}

// New prepares to trace the workload of a launch.
func New(launch *protocol.Launch, proc int, report func(*protocol.Traced)) (*Tracer, error) {
	filter, err := newFilter(launch.Seccomp)
	if err != nil {
		return nil, err
	}
	t := &Tracer{proc: proc, filter: filter, report: report, calls: map[int]*call{}}
	if launch.Trace.Successes {
		t.seen = map[sighting]bool{}
	}
	return t, nil
}

// Attach takes over a child that called PTRACE_TRACEME and then started a program.
// Only a tracee that was seized can be left stopped for job control, so the child
// is let go with a stop signal, and seized before it has run an instruction.
func (t *Tracer) Attach(pid int, program string) error {
	if err := awaitStop(pid); err != nil {
		return err
	}
	t.started(pid, t.locate(pid, unix.AT_FDCWD, program))
	if err := ptrace(unix.PTRACE_DETACH, pid, 0, uintptr(unix.SIGSTOP)); err != nil {
		return os.NewSyscallError("ptrace", err)
	}
	if err := awaitStop(pid); err != nil {
		return err
	}
	if err := ptrace(unix.PTRACE_SEIZE, pid, 0, options); err != nil {
		return os.NewSyscallError("ptrace", err)
	}
	// Go's handler would run at every stop. The default action discards the signal.
	var byDefault [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	t.waking = pid
	return os.NewSyscallError("kill", unix.Kill(pid, unix.SIGCONT))
}

// awaitStop leaves a child that has ended to be reaped.
func awaitStop(pid int) error {
	for {
		var info unix.Siginfo
		const exited, killed, dumped = 1, 2, 3
		switch err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("waitid", err)
		case info.Code == exited || info.Code == killed || info.Code == dumped:
			return fmt.Errorf("process %d ended first", pid)
		default:
			return nil
		}
	}
}

// Handle takes a status from wait4, and lets the thread go on as it would untraced.
// It reports whether that is to stay stopped, as after Ctrl-Z.
func (t *Tracer) Handle(tid int, status unix.WaitStatus) (suspended bool) {
	signal, event := status.StopSignal(), int(status>>16)
	if !status.Stopped() {
		delete(t.calls, tid)
		return false
	}
	// Each request fails only for a thread that has been killed meanwhile.
	switch {
	case signal == syscallStop:
		t.atCall(tid)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP && tid != t.waking:
		_ = ptrace(unix.PTRACE_LISTEN, tid, 0, 0)
		return true
	case event == unix.PTRACE_EVENT_EXEC:
		// A thread that starts a program takes the id of its process.
		if former, err := unix.PtraceGetEventMsg(tid); err == nil && int(former) != tid {
			t.calls[tid] = t.calls[int(former)]
			delete(t.calls, int(former))
		}
	case event != 0:
	case signal == unix.SIGCONT && tid == t.waking:
		t.waking = 0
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

func (t *Tracer) atCall(tid int) {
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
		t.entered(c)
	case info.op == unix.PTRACE_SYSCALL_INFO_EXIT && c != nil:
		if result := int64(info.value); result < 0 && result > -4096 {
			c.errno = syscall.Errno(-result)
		}
		t.returned(c)
	}
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
