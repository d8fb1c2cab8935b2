// Package confine starts a command with the last layers of the sandbox applied: its
// cgroups, resource limits, no capabilities, Landlock and seccomp. Every back end ends
// here, either in init or in its guest.
package confine

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Workload is a command and the limits that apply to it.
type Workload struct {
	protocol.Process
	Seccomp []byte
	// These become resource limits. Zero sets none.
	OpenFiles, FileSize, Processes uint64
	// ListedOnly says that the policy lists its programs, so /bin/sh may not be one.
	ListedOnly bool
	// Traced stops the command at exec, for a tracer to attach.
	Traced bool
	// PinCoreLimit keeps the command from changing RLIMIT_CORE.
	PinCoreLimit bool
	// InSession says that the command comes as an order, from a caller that may be less trusted than a run's.
	InSession bool
	// Emulated says that the kernel of a session's commands is gVisor's, which may have neither cgroups nor clone3.
	Emulated bool
	// KeepCapabilities is for a program of a back end that needs them to start, and drops them itself. Its user must be root.
	KeepCapabilities []uintptr
}

// WorkloadOf returns the workload that a launch describes. It needs the host's /proc.
func WorkloadOf(l *protocol.Launch) *Workload {
	return &Workload{
		Process: l.Process, Seccomp: l.Seccomp, OpenFiles: l.OpenFiles, FileSize: l.FileSize, Processes: uint64(l.Watchdog.Processes),
		ListedOnly: l.Files.Programs != nil, Traced: l.Trace != nil, PinCoreLimit: coreDumpsArePiped(), InSession: !l.HasProcess(),
	}
}

// Handles are the descriptors through which a workload is connected and confined.
type Handles struct {
	Stdio [3]int
	// Landlock is the ruleset, and CgroupDir the cgroup v2 directory. Each may be -1.
	Landlock, CgroupDir int
	// CgroupTasks are the tasks files of cgroup v1.
	CgroupTasks []int
}

// Start starts the command as a child of this process, and returns its process id.
func (w *Workload) Start(h Handles) (pid int, err error) {
	err = w.execvp(h.CgroupDir >= 0, func(program string, args []string) (err error) {
		pid, err = w.StartProgram(h, program, args, w.Env)
		return err
	})
	return pid, err
}

// StartProgram starts another program in the command's place, confined in the same way.
// The extra descriptors become its 3, 4 and so on.
func (w *Workload) StartProgram(h Handles, program string, args, env []string, extra ...int) (int, error) {
	// The ruleset is applied after the inherited descriptors have taken the lowest numbers.
	landlock, release, err := spawn.OutOfTheWay(h.Landlock, len(h.Stdio)+len(extra))
	if err != nil {
		return 0, os.NewSyscallError("copying the Landlock ruleset", err)
	}
	defer release()
	script := new(spawn.Script)
	JoinCgroups(script, h.CgroupTasks)
	script.Call("enter a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	defer script.Inherit(slices.Concat(h.Stdio[:], extra)...)()
	script.Call("start a process group", unix.SYS_SETPGID, 0, 0)
	if w.Terminal {
		if err := SetControllingTerminal(h.Stdio[0]); err != nil {
			return 0, err
		}
		script.JoinForeground()
	}
	w.setDirAndLimits(script)
	if w.Traced {
		traceMe(script)
	}
	if w.KeepCapabilities == nil {
		script.Call(stepDropCapabilities, unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, secureBits)
	}
	DropBoundingSet(script, lastCapability, w.KeepCapabilities...)
	w.restrict(script, landlock)
	script.Exec(program, args, env)
	return script.Start(0, h.CgroupDir)
}

// Exec runs a script on this thread, confines it, and replaces this process with the
// command. It returns only if that fails. landlock is the ruleset, or -1.
func (w *Workload) Exec(script *spawn.Script, landlock int) error {
	w.setDirAndLimits(script)
	w.restrict(script, landlock)
	return w.execvp(false, func(program string, args []string) error {
		// On a second attempt the process is confined already.
		defer func() { script = new(spawn.Script) }()
		script.Exec(program, args, w.Env)
		return script.Become()
	})
}

// execvp finds the command and calls execute on it, by the rules of execvp(3).
func (w *Workload) execvp(clonesIntoCgroup bool, execute func(program string, args []string) error) error {
	program, err := w.LookPath()
	if err != nil {
		return err
	}
	// A file of no known format is a shell script.
	if err = execute(program, w.Args); errors.Is(err, unix.ENOEXEC) && !w.ListedOnly {
		err = execute("/bin/sh", append([]string{"sh", program}, w.Args[1:]...))
	}
	failed, ok := errors.AsType[*spawn.Error](err)
	if !ok {
		return err
	}
	failure := &protocol.Failure{Errno: failed.Errno, Message: err.Error(), Program: program}
	switch {
	case failed.Step == spawn.StepExec:
		failure.Stage = protocol.StageExec
	case failed.Step == stepEnterDirectory:
		failure.Stage = protocol.StageDirectory
	case failed.Step == stepJoinCgroup, failed.Step == spawn.StepClone && clonesIntoCgroup:
		failure.Stage = protocol.StageCgroup
	}
	return failure
}

// SetControllingTerminal makes a terminal the controlling terminal of this session.
func SetControllingTerminal(fd int) error {
	return os.NewSyscallError("setting the controlling terminal", unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0))
}
