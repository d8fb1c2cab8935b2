package initproc

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

// These are the steps from init's privileges to the workload's. Any that fails ends
// the script, so the command never runs with a layer missing.
const (
	stepJoinCgroup = "join the cgroup"
	stepDrop       = "drop capabilities"
)

// lastCapability is the highest that every supported kernel has. The secure bits
// keep any later one from being gained.
const lastCapability = unix.CAP_CHECKPOINT_RESTORE

// secureBits is SECBIT_NOROOT and SECBIT_NO_CAP_AMBIENT_RAISE, each with its lock.
const secureBits = 0b1100_0011

func (s *sandbox) joinCgroups(script *spawn.Script) {
	for _, tasks := range s.tasks {
		// A thread that moves itself does not wait for the kernel's global lock.
		script.Call(stepJoinCgroup, unix.SYS_WRITE, uintptr(tasks), script.Text("0"), 1)
	}
}

// settleIn enters the workspace, and sets the limits.
func (s *sandbox) settleIn(script *spawn.Script) {
	script.Call("enter the workspace", unix.SYS_CHDIR, script.Text(s.launch.Dir))
	set := func(resource int, value uint64) {
		// A limit cannot rise above the caller's own.
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) == nil {
			value = min(value, own.Max)
		}
		script.Call("set a limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), spawn.Ref(script, &unix.Rlimit{Cur: value, Max: value}), 0)
	}
	// A core dump would be handed to a program of the host's.
	set(unix.RLIMIT_CORE, 0)
	if s.launch.OpenFiles > 0 {
		set(unix.RLIMIT_NOFILE, s.launch.OpenFiles)
	}
	if s.launch.FileSize > 0 {
		set(unix.RLIMIT_FSIZE, s.launch.FileSize)
	}
	// This holds a fork bomb between two looks of the watchdog, though not for root.
	// The margin is for init's threads, which count too.
	if processes := s.launch.Watchdog.Processes; processes > 0 {
		set(unix.RLIMIT_NPROC, uint64(processes)+32)
	}
}

func dropBoundingSet(script *spawn.Script, last uintptr) {
	for capability := range last + 1 {
		script.Call(stepDrop, unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
}

// seal adds the last steps before exec.
func (s *sandbox) seal(script *spawn.Script) {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call(stepDrop, unix.SYS_CAPSET, spawn.Ref(script, header), spawn.Ref(script, new([2]unix.CapUserData)))
	script.Call(stepDrop, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	// Only a guest under gVisor has no ruleset.
	if s.rules != nil {
		script.Call("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(s.rules.FD), 0)
	}
	script.Unblock()
	addFilter(script, unsafe.Slice((*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(s.launch.Seccomp))), len(s.launch.Seccomp)/unix.SizeofSockFilter))
}

func addFilter(script *spawn.Script, filter []unix.SockFilter) {
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: unsafe.SliceData(filter)}
	script.Call("apply seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, spawn.Ref(script, program))
}
