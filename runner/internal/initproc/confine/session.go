package confine

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// TagLimit is the resource limit whose value says which command of a session a process belongs to. Linux does not
// enforce it, and every descendant inherits it, whatever becomes of its parent, session and namespaces.
const TagLimit = unix.RLIMIT_RSS

// stepEnterDirectory is told apart, since the caller chooses the directory.
const stepEnterDirectory = "enter the directory"

// RestrictThread applies to the calling thread the layers that all of a session's commands share. The goroutine must stay
// locked to it, and it must not be the main thread, through which the workload could then signal this process.
// Commands that it forks are in one Landlock domain, so one can signal another's server. ruleset may be -1.
func RestrictThread(ruleset int) error {
	script := new(spawn.Script)
	script.Call(stepDropCapabilities, unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, secureBits)
	DropBoundingSet(script, lastCapability)
	SetNoNewPrivs(script)
	if ruleset >= 0 {
		script.Call("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0)
	}
	PinTag(script)
	return script.Run()
}

// PinTag keeps the thread's descendants from changing their [TagLimit].
func PinTag(script *spawn.Script) { AddFilter(script, pinLimitFilter(TagLimit)) }

// StartInSession starts the command from a thread that [RestrictThread] has prepared.
func (w *Workload) StartInSession(h Handles) (pid int, err error) {
	if w.Delegate {
		script, release := w.sessionScript(h)
		defer release()
		w.addFilters(script)
		return script.StartDelegate(h.CgroupDir)
	}
	err = w.execvp(h.CgroupDir >= 0, func(program string, args []string) (err error) {
		script, release := w.sessionScript(h)
		defer release()
		script.Unblock()
		w.addFilters(script)
		script.Exec(program, args, w.Env)
		pid, err = script.Start(0, h.CgroupDir)
		return err
	})
	// A missing directory also hides a program that is named relative to it.
	if failure, ok := errors.AsType[*protocol.Failure](err); ok && failure.Stage == protocol.StageLookup && !w.hasDirectory() {
		return 0, &protocol.Failure{Stage: protocol.StageDirectory, Errno: unix.ENOENT, Message: fmt.Sprintf("%s: %v", stepEnterDirectory, unix.ENOENT)}
	}
	return pid, err
}

func (w *Workload) sessionScript(h Handles) (script *spawn.Script, release func()) {
	script = &spawn.Script{OldKernel: w.Emulated}
	if !w.Emulated {
		JoinCgroups(script, h.CgroupTasks)
		script.Call("enter a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	release = script.Inherit(h.Stdio[:]...)
	// A path could otherwise lead through /proc/self/fd to one of init's directories.
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, uintptr(len(h.Stdio)), math.MaxInt32, 0)
	script.Call("start a session", unix.SYS_SETSID)
	if w.Terminal {
		script.Call("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
	}
	w.setLimits(script)
	clearCapabilities(script)
	script.Call(stepEnterDirectory, unix.SYS_CHDIR, script.Text(w.Dir))
	return script, release
}

// OpenTerminal returns both ends of a new pseudo-terminal of the sandbox.
func OpenTerminal(size protocol.Size) (master, slave int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err = unix.Open("/dev/pts/ptmx", flags|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return -1, -1, fmt.Errorf("the sandbox has no terminals (%w); they are part of the system base", err)
	}
	if err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err == nil {
		var number uint32
		if number, err = unix.IoctlGetUint32(master, unix.TIOCGPTN); err == nil {
			slave, err = unix.Open(fmt.Sprint("/dev/pts/", number), flags|unix.O_NOFOLLOW, 0)
		}
	}
	if err != nil {
		unix.Close(master)
		return -1, -1, os.NewSyscallError("opening a terminal", err)
	}
	Resize(master, size)
	return master, slave, nil
}

// Resize sets a terminal's size, which signals its foreground processes.
func Resize(master int, size protocol.Size) {
	// It fails only for a descriptor that is no terminal.
	_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
}
