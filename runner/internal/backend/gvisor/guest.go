package gvisor

import (
	"os"
	"os/signal"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The guest runs twice under gVisor: as process 1, and as its child that becomes the command. In a session it
// runs only once, as process 1.
const (
	roleSession = "session"
	roleInit    = "init"
	roleChild   = "child"
)

// RunGuest implements [backend.Backend].
func (Backend) RunGuest(args []string) int {
	spec, err := guest.ReadSpec[config]()
	switch {
	case err != nil:
		return 1
	case args[0] == roleInit:
		return runInit(spec)
	case args[0] == roleSession:
		return runSession(spec)
	}
	return guest.Fail(guest.ReportsFD, execCommand(spec))
}

// runInit does under gVisor what init does outside. It is needed because process 1 ignores
// signals that it has no handler for, and the host's cgroup cannot count gVisor's processes.
func runInit(spec *guest.Spec[config]) int {
	reports, err := unix.Open(path.Join(guestReportsDir, reportsFile), unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 1
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH)
	proc, err := unix.Open("/proc", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return guest.Fail(reports, os.NewSyscallError("opening gVisor's /proc", err))
	}
	if !spec.Config.HostNetwork {
		finish, err := watchNetstack(reports, proc)
		if err != nil {
			return guest.Fail(reports, err)
		}
		defer finish()
	}
	pid, err := startChild(spec)
	if err != nil {
		return guest.Fail(reports, err)
	}
	guest.WriteStarted(reports)
	ended := make(chan protocol.Ended, 2)
	go func() { ended <- protocol.Ended{Status: waitFor(pid)} }()
	if limits := spec.Config.Watchdog; limits != (protocol.Watchdog{}) {
		go func() { ended <- protocol.Ended{Quota: watchdog.Watch(watchdog.Proc(proc), -1, limits, nil)} }()
	}
	for {
		select {
		case end := <-ended:
			guest.WriteReport(reports, protocol.Report{Ended: &end})
			// What the command left running could keep the resolver busy for ever.
			watchdog.Proc(proc).SignalAll(unix.SIGKILL)
			return 0
		case received := <-signals:
			forward(pid, received.(syscall.Signal))
		}
	}
}

// forward sends a signal to the command, or to its whole group if a terminal would.
func forward(pid int, signal syscall.Signal) {
	if signal == unix.SIGHUP || signal == unix.SIGINT || signal == unix.SIGQUIT || signal == unix.SIGWINCH {
		pid = -pid
	}
	// The process may have just exited.
	_ = unix.Kill(pid, signal)
}

// waitFor reaps orphans until the command exits.
func waitFor(command int) (status syscall.WaitStatus) {
	for {
		if pid, err := syscall.Wait4(-1, &status, unix.WALL, nil); err == nil && pid == command {
			return status
		}
	}
}

func startChild(spec *guest.Spec[config]) (int, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	reports, err := guest.NewPipe()
	if err != nil {
		return 0, err
	}
	// A terminal has a foreground group only if gVisor has made it the controlling terminal.
	_, noTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	command := spec.CommandWith(roleChild)
	pid, err := syscall.ForkExec(command[0], command, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, uintptr(reports.WriteEnd)},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: spec.Workload.Terminal && noTerminal == nil},
	})
	if err != nil {
		return 0, os.NewSyscallError("starting the command under gVisor", err)
	}
	return pid, guest.StartError(reports.Collect(), name)
}

func execCommand(spec *guest.Spec[config]) error {
	unix.CloseOnExec(guest.ReportsFD)
	script := confinement(spec)
	guest.WriteStarted(guest.ReportsFD)
	return spec.Workload.Exec(script, -1)
}

// confinement returns the calls that only gVisor needs, and takes from the workload the limits that do not apply.
func confinement(spec *guest.Spec[config]) *spawn.Script {
	script := new(spawn.Script)
	script.Call("hide the guest", unix.SYS_UMOUNT2, script.Text(protocol.GuestDir), unix.MNT_DETACH)
	confine.DropBoundingSet(script, unix.CAP_SYS_ADMIN)
	if spec.Config.KeepFiles {
		confine.SetNoNewPrivs(script)
		confine.AddFilter(script, denyFilter(removalSyscalls[:]))
	}
	// The outer watchdog's limit includes gVisor's own threads, so it is no limit for the command.
	spec.Workload.Processes = 0
	// gVisor writes no core dumps for its processes.
	spec.Workload.PinCoreLimit = false
	return script
}

// denyFilter returns a seccomp filter that fails some system calls with EACCES. It does not
// check the architecture, because the bundle's filter refuses every foreign one.
func denyFilter(calls []uint32) []unix.SockFilter {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, call := range calls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(calls) - i)})
	}
	return append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)})
}
