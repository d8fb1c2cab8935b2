package initproc

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// killPatience is how long init tries to kill the workload process by process. Past
// it init exits, which no process can outrun, and the journal covers the guards.
const killPatience = 2 * time.Second

// awaitCommand reaps orphans until the command ends.
func (r *run) awaitCommand() unix.WaitStatus {
	r.beginTrace()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		if err != nil {
			continue
		}
		suspended := status.Stopped()
		if r.tracer != nil {
			suspended = r.tracer.Handle(pid, status)
		}
		switch {
		case pid != r.command:
		case status.Exited() || status.Signaled():
			return status
		// The watchdog pauses a workload with SIGSTOP.
		case suspended && (status.StopSignal() != unix.SIGSTOP || r.launch.Watchdog.Millicores == 0):
			r.report(protocol.Report{Suspended: true})
		}
	}
}

// killRest kills and reaps what the command left running.
func (r *run) killRest() {
	for deadline := time.Now().Add(killPatience); ; {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return
		case time.Now().After(deadline):
			r.mu.Lock()
			r.ended.Status = syscall.WaitStatus(unix.SIGKILL)
			r.report(protocol.Report{Ended: &r.ended})
			os.Exit(1)
		case pid == 0:
			r.proc.SignalAll(unix.SIGKILL)
			time.Sleep(200 * time.Microsecond)
		}
	}
}
