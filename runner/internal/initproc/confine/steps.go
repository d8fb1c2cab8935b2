package confine

import (
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

// This file has the system calls that lead from init's privileges to the workload's.
// A script ends at the first call that fails, so the command never runs with a layer missing.

const (
	stepJoinCgroup       = "join the cgroup"
	stepDropCapabilities = "drop capabilities"
)

// lastCapability is the highest capability that every supported kernel has. The secure
// bits prevent any later one from being gained.
const lastCapability = unix.CAP_CHECKPOINT_RESTORE

// secureBits is SECBIT_NOROOT and SECBIT_NO_CAP_AMBIENT_RAISE, each with its lock.
const secureBits = 0b1100_0011

// initThreads is the margin in RLIMIT_NPROC for init's threads, which count too.
const initThreads = 32

// JoinCgroups moves the process into cgroups, given their tasks or cgroup.procs files.
func JoinCgroups(script *spawn.Script, files []int) {
	for _, fd := range files {
		// Writing 0 moves the calling thread, which does not wait for the kernel's global lock.
		script.Call(stepJoinCgroup, unix.SYS_WRITE, uintptr(fd), script.Text("0"), 1)
	}
}

func (w *Workload) setDirAndLimits(script *spawn.Script) {
	script.Call("enter the workspace", unix.SYS_CHDIR, script.Text(w.Dir))
	w.setLimits(script)
}

// ExceededFileSize reports whether a status is that of a process which RLIMIT_FSIZE has ended. A shell reports the
// signal that killed its child as an exit status.
func ExceededFileSize(status syscall.WaitStatus) bool {
	return status.Signal() == unix.SIGXFSZ || status.ExitStatus() == 128+int(unix.SIGXFSZ)
}

func (w *Workload) setLimits(script *spawn.Script) {
	set := func(resource int, value uint64) {
		// A limit cannot be raised above the caller's hard limit.
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) == nil {
			value = min(value, own.Max)
		}
		script.Call("set a limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), spawn.Ref(script, &unix.Rlimit{Cur: value, Max: value}), 0)
	}
	// A runtime may have replaced the limit that init set.
	set(unix.RLIMIT_CORE, coreLimit)
	if w.OpenFiles > 0 {
		set(unix.RLIMIT_NOFILE, w.OpenFiles)
	}
	if w.FileSize > 0 {
		set(unix.RLIMIT_FSIZE, w.FileSize)
	}
	// This bounds a fork bomb between two polls of the watchdog, though not for root.
	if w.Processes > 0 {
		set(unix.RLIMIT_NPROC, w.Processes+initThreads)
	}
}

// traceMe must be called on the goroutine that starts the script and later waits for the
// child, because only the thread that forked a tracee may use ptrace on it.
func traceMe(script *spawn.Script) {
	runtime.LockOSThread()
	script.Call("trace the command, which needs a kernel.yama.ptrace_scope below 3 and no tracer on sbxc itself", unix.SYS_PTRACE, unix.PTRACE_TRACEME)
}

// DropBoundingSet drops the capabilities from 0 to last from the bounding set, apart from those to keep.
func DropBoundingSet(script *spawn.Script, last uintptr, keep ...uintptr) {
	for capability := range last + 1 {
		if !slices.Contains(keep, capability) {
			script.Call(stepDropCapabilities, unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
	}
}

// restrict adds the last steps before exec.
func (w *Workload) restrict(script *spawn.Script, landlock int) {
	clearCapabilities(script, w.KeepCapabilities...)
	SetNoNewPrivs(script)
	if landlock >= 0 {
		script.Call("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(landlock), 0)
	}
	script.Unblock()
	w.addFilters(script)
}

func clearCapabilities(script *spawn.Script, keep ...uintptr) {
	sets := new([2]unix.CapUserData)
	for _, capability := range keep {
		sets[capability/32].Permitted |= 1 << (capability % 32)
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call(stepDropCapabilities, unix.SYS_CAPSET, spawn.Ref(script, header), spawn.Ref(script, sets))
}

func (w *Workload) addFilters(script *spawn.Script) {
	// Where both filters return an error number, that of the later one applies.
	if w.PinCoreLimit {
		AddFilter(script, pinLimitFilter(unix.RLIMIT_CORE))
	}
	AddFilter(script, unsafe.Slice((*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(w.Seccomp))), len(w.Seccomp)/unix.SizeofSockFilter))
}

// SetNoNewPrivs sets no_new_privs, which seccomp and Landlock require.
func SetNoNewPrivs(script *spawn.Script) {
	script.Call(stepDropCapabilities, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
}

// AddFilter installs a seccomp filter.
func AddFilter(script *spawn.Script, filter []unix.SockFilter) {
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: unsafe.SliceData(filter)}
	script.Call("apply seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, spawn.Ref(script, program))
}
