package initproc

import (
	"errors"
	"os"
	"os/signal"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/backend/oci"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// gVisor passes on no descriptor but the standard streams, so its guest reports in a file.
const visorReports = "reports"

// startVisor starts gVisor, all of it in the cgroups, and waits for the command to run.
func (s *sandbox) startVisor() (int, error) {
	if err := s.root.MakeStageDir(oci.ReportsDir); err != nil {
		return 0, err
	}
	script := new(spawn.Script)
	s.joinCgroups(script)
	pid, err := s.runRuntime(script, s.unified, asVisorInit)
	if err != nil {
		return 0, err
	}
	s.guestReports = func() []byte { return s.root.ReadStage(path.Join(oci.ReportsDir, visorReports)) }
	for ; ; time.Sleep(2 * time.Millisecond) {
		var info unix.Siginfo
		gone := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || info.Signo != 0
		if told := heard(s.guestReports()); gone || told.Started != nil || told.Failed != nil {
			return pid, s.startOf(told)
		}
	}
}

// visorInit is to the workload under gVisor what init is to any other: process 1
// ignores signals, and the host's cgroup cannot count gVisor's processes.
func (s *sandbox) visorInit() int {
	reports, err := unix.Open(path.Join(protocol.GuestReports, visorReports), unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 1
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH)
	pid, err := s.startVisorChild()
	if err != nil {
		tell(reports, failed(err))
		return 1
	}
	tell(reports, protocol.Report{Started: &protocol.Started{}})
	ended := make(chan protocol.Ended, 2)
	go func() { ended <- protocol.Ended{Status: awaitChild(pid)} }()
	if limits := s.launch.Guest.Watchdog; limits != (protocol.Watchdog{}) {
		proc, err := unix.Open("/proc", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 1
		}
		go func() {
			ended <- protocol.Ended{Quota: watchdog.Watch(watchdog.Proc(proc), -1, limits)}
		}()
	}
	for {
		select {
		case end := <-ended:
			tell(reports, protocol.Report{Ended: &end})
			return 0
		case received := <-signals:
			forward(pid, received.(syscall.Signal))
		}
	}
}

// forward sends to the whole group what a terminal would.
func forward(pid int, signal syscall.Signal) {
	if signal == unix.SIGHUP || signal == unix.SIGINT || signal == unix.SIGQUIT || signal == unix.SIGWINCH {
		pid = -pid
	}
	// A signal for a process that has just ended is no error.
	_ = unix.Kill(pid, signal)
}

func awaitChild(command int) (status syscall.WaitStatus) {
	for {
		if pid, err := syscall.Wait4(-1, &status, unix.WALL, nil); err == nil && pid == command {
			return status
		}
	}
}

func (s *sandbox) startVisorChild() (int, error) {
	var pipe [2]int
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Pipe2(pipe[:], unix.O_CLOEXEC)); err != nil {
		return 0, err
	}
	// Only a terminal that gVisor has made the controlling one has a foreground.
	_, noTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	command := s.guestCommand(asVisorChild)
	pid, err := syscall.ForkExec(command[0], command, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, uintptr(pipe[1])},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: s.launch.Terminal && noTerminal == nil},
	})
	if unix.Close(pipe[1]); err != nil {
		return 0, os.NewSyscallError("starting the command under gVisor", err)
	}
	return pid, s.startOf(heard(drain(pipe[0])))
}

func (s *sandbox) becomeVisorChild() error {
	unix.CloseOnExec(reportsFD)
	script := new(spawn.Script)
	script.Call("hide the guest", unix.SYS_UMOUNT2, script.Text(protocol.GuestDir), unix.MNT_DETACH)
	dropBoundingSet(script, unix.CAP_SYS_ADMIN)
	if s.launch.Guest.KeepFiles {
		script.Call(stepDrop, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
		addFilter(script, refusing(removingCalls[:]))
	}
	// The host's limit would count gVisor's own threads.
	s.launch.Watchdog.Processes = 0
	return s.become(script)
}

// refusing returns a filter that answers some calls with EACCES. The bundle's own
// filter refuses every other architecture.
func refusing(calls []uint32) []unix.SockFilter {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, call := range calls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(calls) - i)})
	}
	return append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)})
}
