package sequences

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// launch starts a command from a thread that passes on the conditions which the sandbox is to run under.
func (s sandbox) launch(cmd *exec.Cmd) error {
	if !s.storm && !s.oldKernel {
		return cmd.Start()
	}
	started := make(chan error)
	go func() {
		// The thread ends with this goroutine.
		runtime.LockOSThread()
		var err error
		if s.storm {
			err = keepToOneProcessor()
		}
		if s.oldKernel && err == nil {
			err = actAsOldKernel()
		}
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	return <-started
}

// keepToOneProcessor makes it rare for a caller to wake for a signal just as the broker replies. The kernel
// then drops the reply and reports success, which docs/security.md lists as a limit.
func keepToOneProcessor() error {
	var processor uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&processor)), 0, 0); errno != 0 {
		return os.NewSyscallError("getcpu", errno)
	}
	var set unix.CPUSet
	set.Set(int(processor))
	return unix.SchedSetaffinity(0, &set)
}

// actAsOldKernel gives the thread a filter that fails, with EINVAL, what the broker uses of seccomp and
// Linux 5.13 lacks. A signal then interrupts a call that the broker has already received.
func actAsOldKernel() error {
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
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

// restartsNoChange returns the subject that compares calls which signals interrupt. A sequence fails only if it
// does so three times, since the kernel can drop a reply.
func restartsNoChange(b *lab.Box, sbxc string, oldKernel bool) subject {
	s := behavesAsOutside(b, sandbox{sbxc: sbxc, storm: true, oldKernel: oldKernel})
	once := s.try
	s.try = func(drawn sequence, counts *tally) error {
		err := once(drawn, counts)
		for tries := 1; err != nil && tries < 3; tries++ {
			counts.note("second-try", succeeded)
			err = once(drawn, newTally())
		}
		return err
	}
	return s
}

// TestSignalsRestartNoChange shows that a call which a signal interrupts is carried out once.
func TestSignalsRestartNoChange(t *testing.T) {
	for name, old := range map[string]bool{"this kernel": false, "before Linux 5.19": true} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(t *testing.T, b *lab.Box) {
				restartsNoChange(b, lab.Sbxc(t), old).check(t, *compared/4)
			})
		})
	}
}

func TestGuardsHoldUnderSignals(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		guardsHold(b, sandbox{sbxc: lab.Sbxc(t), storm: true, oldKernel: true}, guards).check(t, *compared/4)
	})
}
