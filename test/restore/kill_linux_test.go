package restore

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// changingCalls are the system calls with which undo changes a file or its log.
var changingCalls = []uint64{
	unix.SYS_WRITE, unix.SYS_COPY_FILE_RANGE, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_LINKAT, unix.SYS_MKDIRAT,
	unix.SYS_SYMLINKAT, unix.SYS_MKNODAT, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT, unix.SYS_SETXATTR, unix.SYS_REMOVEXATTR,
}

// killAtCall runs a command, and kills it as it enters the nth of its changingCalls. It reports whether it got so far.
func killAtCall(t *testing.T, cmd *exec.Cmd, nth int) (killed bool) {
	return killAtCallOnce(t, cmd, nth, func() bool { return true })
}

// killAtCallOnce counts only the calls that are made once a condition holds.
func killAtCallOnce(t *testing.T, cmd *exec.Cmd, nth int, counting func() bool) (killed bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Ptrace, cmd.SysProcAttr.Setsid = true, true
	lab.Check(t, cmd.Start())
	defer cmd.Process.Release() //nolint:errcheck // the loop has reaped it
	pid := cmd.Process.Pid
	for first := true; ; first = false {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if err == unix.EINTR { //nolint:errorlint // it is an errno
			continue
		}
		lab.Check(t, err)
		signal := status.StopSignal()
		switch {
		case !status.Stopped() && tid == pid:
			return killed
		case !status.Stopped():
			continue
		case first:
			lab.Check(t, unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL))
		case signal == unix.SIGTRAP|0x80 && entersChangingCall(tid) && counting():
			if nth--; nth == 0 {
				killed = unix.Kill(pid, unix.SIGKILL) == nil
			}
		}
		if signal&0x7f == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0
		}
		_ = unix.PtraceSyscall(tid, int(signal)) // the thread may have been killed
	}
}

func entersChangingCall(tid int) bool {
	var info struct {
		op        uint8
		_         [23]byte
		number    uint64
		arguments [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return errno == 0 && info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(changingCalls, info.number)
}

// openInit returns a pidfd for the init of a running sbxc, which is its only child.
func openInit(t *testing.T, supervisor int) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", supervisor))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			fd, err := unix.PidfdOpen(pid, 0)
			lab.Check(t, err)
			return fd
		}
	}
	t.Fatal("sbxc has no child")
	return -1
}

// awaitExit waits until the process of a pidfd has exited, and closes the pidfd.
func awaitExit(t *testing.T, pidfd int) {
	defer unix.Close(pidfd)
	lab.Await(t, "init has exited", func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 100)
		return n > 0
	})
}
