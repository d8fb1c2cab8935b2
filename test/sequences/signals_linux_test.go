package sequences

import (
	"fmt"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// startOnOldKernel starts a command beneath a filter that fails, with EINVAL, what the broker uses of
// seccomp and Linux 5.13 lacks. A signal then interrupts a call that the broker has already received.
func startOnOldKernel(cmd *exec.Cmd) error {
	const number, secondArgument = 0, 24
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: number, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_SECCOMP, SkipFalse: 2},
		bpf.LoadAbsolute{Off: secondArgument, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, SkipTrue: 3, SkipFalse: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_IOCTL, SkipFalse: 3},
		bpf.LoadAbsolute{Off: secondArgument, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
	})
	if err != nil {
		return err
	}
	started := make(chan error)
	go func() {
		// The filter binds only this thread, which ends with its goroutine.
		runtime.LockOSThread()
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
			started <- fmt.Errorf("seccomp: %w", errno)
			return
		}
		started <- cmd.Start()
	}()
	return <-started
}

// TestSignalsRestartNoChange shows that a call which a signal interrupts is carried out once.
func TestSignalsRestartNoChange(t *testing.T) {
	for name, old := range map[string]bool{"this kernel": false, "before Linux 5.19": true} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(t *testing.T, b *lab.Box) {
				behavesAsOutside(b, sandbox{sbxc: lab.Sbxc(t), storm: true, oldKernel: old}).check(t, *stepCount/4)
			})
		})
	}
}

func TestGuardsHoldUnderSignals(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		guardsHold(b, sandbox{sbxc: lab.Sbxc(t), storm: true, oldKernel: true}, guards).check(t, *stepCount/4)
	})
}
