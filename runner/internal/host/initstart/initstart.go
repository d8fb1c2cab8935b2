// Package initstart starts this binary again as a sandbox's init, in new namespaces.
//
// It imports little, so that Go initialises it before the program's heavy packages,
// and an init can be started while those are set up.
package initstart

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

const (
	// Name is argv[0] of an init.
	Name = "sbxc-init"
	// ControlFD is init's end of the socket pair.
	ControlFD = 3
	// GuestDir holds the files of a back end's guest, inside the sandbox.
	GuestDir = "/dev/.sbxc"
	// GuestProgram is the path, and argv[0], of the guest.
	GuestProgram = GuestDir + "/sbxc"
)

// The workload enters a cgroup namespace of its own, once it is in its cgroup.
const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWNET

// initCapabilities are what init holds, in the sandbox's user namespace alone.
var initCapabilities = [...]uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE,
	// The watcher must enter directories whose permissions the workload has removed, and
	// the watchdog must inspect processes that have made themselves undumpable.
	unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_SYS_PTRACE,
}

// Process is an init that waits for its launch. It ends when Control is closed.
type Process struct{ PID, Control int }

// spare is an init that was started ahead of its sandbox.
var spare struct {
	sync.Mutex
	take func() (Process, error)
}

// IsInit says whether this process was started as an init.
func IsInit() bool { return len(os.Args) == 1 && os.Args[0] == Name && os.Getpid() == 1 }

// IsGuest says whether this process was started as a back end's guest.
func IsGuest() bool { return len(os.Args) >= 3 && os.Args[0] == GuestProgram }

// Ahead starts the init that the next Take returns, and does not wait for it.
func Ahead() {
	spare.Lock()
	defer spare.Unlock()
	if spare.take == nil && !IsInit() && !IsGuest() {
		spare.take = sync.OnceValues(start)
		go spare.take() //nolint:errcheck // Take gets the error
	}
}

// Take returns the spare init, or else starts one.
func Take() (Process, error) {
	spare.Lock()
	take := spare.take
	spare.take = nil
	spare.Unlock()
	if take == nil {
		take = start
	}
	return take()
}

func start() (Process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Process{}, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[1])
	pid, err := initScript(pair[1]).Start(namespaces, -1)
	if err != nil {
		unix.Close(pair[0])
		return Process{}, err
	}
	return Process{PID: pid, Control: pair[0]}, nil
}

func initScript(control int) *spawn.Script {
	script := new(spawn.Script)
	// Signals from the caller's terminal reach the workload only as the caller passes them on.
	script.Call("start a session", unix.SYS_SETSID)
	if control != ControlFD {
		script.Call("pass the channel", unix.SYS_DUP3, uintptr(control), ControlFD, 0)
	} else {
		script.Call("pass the channel", unix.SYS_FCNTL, ControlFD, unix.F_SETFD, 0)
	}
	growDescriptorTable(script)
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, 0, 1, 0)
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, ControlFD+1, uintptr(^uint32(0)), 0)
	// Only ambient capabilities survive an exec by a user who is not root inside.
	var sets [2]unix.CapUserData
	for _, capability := range initCapabilities {
		sets[0].Permitted |= 1 << capability
	}
	sets[0].Effective, sets[0].Inheritable = sets[0].Permitted, sets[0].Permitted
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call("keep capabilities", unix.SYS_CAPSET, spawn.Ref(script, header), spawn.Ref(script, &sets))
	for _, capability := range initCapabilities {
		script.Call("keep capabilities", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
	script.Unblock()
	// In a build with cgo, glibc would otherwise map an arena for each thread.
	script.Exec("/proc/self/exe", []string{Name}, []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0", "MALLOC_ARENA_MAX=1"})
	return script
}

// descriptorTableSize is the usual soft limit, which a launch stays within.
const descriptorTableSize = 1024

// growDescriptorTable uses a high descriptor while the child has a single thread. The table
// keeps its size across exec. In a process with threads each growth, the first at 64
// descriptors, would sleep in synchronize_rcu for several milliseconds.
func growDescriptorTable(script *spawn.Script) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur > ControlFD+1 {
		script.Call("grow the descriptor table", unix.SYS_DUP3, ControlFD, uintptr(min(limit.Cur, descriptorTableSize)-1), 0)
	}
}
