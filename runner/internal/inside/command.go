package inside

import (
	"errors"
	"os"
	"path"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/spawn"
	"github.com/sbxc/sbxc/runner/internal/wire"
)

// lastCapability is the highest that every supported kernel has. The secure bits
// keep any later one from being gained.
const lastCapability = unix.CAP_CHECKPOINT_RESTORE

// secureBits is SECBIT_NOROOT and SECBIT_NO_CAP_AMBIENT_RAISE, each with its lock.
const secureBits = 0b1100_0011

const stepJoinCgroup = "join the cgroup"

// startCommand starts the workload's first process, and gives its id.
func (s *sandbox) startCommand() (int, error) {
	args, env := texts(s.launch.Args), texts(s.launch.Env)
	if s.launch.Terminal {
		if err := unix.IoctlSetInt(s.stdio[0], unix.TIOCSCTTY, 0); err != nil {
			return 0, os.NewSyscallError("taking the terminal", err)
		}
	}
	program, err := s.lookUp(args[0], env)
	if err != nil {
		return 0, err
	}
	pid, err := s.confined(program, args, env).Start(0, s.unified)
	if errors.Is(err, unix.ENOEXEC) && s.launch.Files.Programs == nil {
		// As execvp does, take a file of no known format for a shell script.
		pid, err = s.confined("/bin/sh", append([]string{"sh", program}, args[1:]...), env).Start(0, s.unified)
	}
	var failed *spawn.Error
	if errors.As(err, &failed) {
		failure := &wire.Failure{Errno: failed.Errno, Message: err.Error(), Program: program}
		switch {
		case failed.Step == spawn.StepExec:
			failure.Stage = wire.StageExec
		case failed.Step == stepJoinCgroup, failed.Step == spawn.StepClone && s.unified >= 0:
			failure.Stage = wire.StageCgroup
		}
		return 0, failure
	}
	for _, fd := range s.stdio {
		// Init keeps its terminal open, so that the end of the output is not a hang-up.
		if fd != s.stdio[0] || !s.launch.Terminal {
			unix.Close(fd)
		}
	}
	return pid, nil
}

func texts(list [][]byte) []string {
	out := make([]string, len(list))
	for i, item := range list {
		out[i] = string(item)
	}
	return out
}

// lookUp finds the command as the workload sees the files.
func (s *sandbox) lookUp(name string, env []string) (string, error) {
	folders := []string{""}
	if !strings.Contains(name, "/") {
		folders = nil
		for _, variable := range env {
			if list, ok := strings.CutPrefix(variable, "PATH="); ok {
				folders = strings.Split(list, ":")
			}
		}
	}
	for _, folder := range folders {
		program := name
		if folder != "" {
			program = path.Join(folder, name)
		}
		abs := program
		if !path.IsAbs(abs) {
			abs = s.launch.Dir + "/" + program
		}
		var stat unix.Stat_t
		if unix.Stat(abs, &stat) == nil && (strings.Contains(name, "/") || stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0) {
			return program, nil
		}
	}
	return "", &wire.Failure{Stage: wire.StageLookup, Message: name + " was not found"}
}

// confined gives the steps from init's privileges to the workload's. Any that fails
// ends the child, so the command never runs with a layer missing.
func (s *sandbox) confined(program string, args, env []string) *spawn.Script {
	script := new(spawn.Script)
	for _, tasks := range s.tasks {
		// A thread that moves itself does not wait for the kernel's global lock.
		script.Call(stepJoinCgroup, unix.SYS_WRITE, uintptr(tasks), script.Text("0"), 1)
	}
	script.Call("enter a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	for i, fd := range s.stdio {
		script.Call("pass on a standard stream", unix.SYS_DUP3, uintptr(fd), uintptr(i), 0)
	}
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, 3, uintptr(^uint32(0)), unix.CLOSE_RANGE_CLOEXEC)
	script.Call("start a process group", unix.SYS_SETPGID, 0, 0)
	if s.launch.Terminal {
		script.JoinForeground()
	}
	script.Call("enter the workspace", unix.SYS_CHDIR, script.Text(s.launch.Dir))
	s.limit(script)
	s.traceMe(script)
	dropCapabilities(script)
	script.Call("apply Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(s.rules.FD), 0)
	script.Unblock()
	filter := &unix.SockFprog{
		Len:    uint16(len(s.launch.Seccomp) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(s.launch.Seccomp))),
	}
	script.Call("apply seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, spawn.Ref(script, filter))
	script.Exec(program, args, env)
	return script
}

func (s *sandbox) limit(script *spawn.Script) {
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

func dropCapabilities(script *spawn.Script) {
	const step = "drop capabilities"
	script.Call(step, unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, secureBits)
	for capability := range uintptr(lastCapability + 1) {
		script.Call(step, unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call(step, unix.SYS_CAPSET, spawn.Ref(script, header), spawn.Ref(script, new([2]unix.CapUserData)))
	script.Call(step, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
}
