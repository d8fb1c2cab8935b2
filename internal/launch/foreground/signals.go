package foreground

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/runner"
)

// launchGrace is how long a launch may continue after a terminating signal. The command may
// already be running, and then the signal is forwarded to it instead.
const launchGrace = 300 * time.Millisecond

// lastOutputGrace is how long the caller's terminal stays in raw mode for the output of a command that has ended.
const lastOutputGrace = 100 * time.Millisecond

// stopMemory is how long before the end of a command a Ctrl-Z may have come, and still suspend the rest of the run.
// The command may have been exiting already. An older one is taken as ignored by the command.
const stopMemory = 3 * time.Second

func terminates(s os.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGQUIT || s == syscall.SIGTERM || s == syscall.SIGHUP
}

// catchSignals adds the signals that are only passed on to those that [CatchSignals] caught.
func (j *job) catchSignals() {
	caught := []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}
	// With a relay, Ctrl-Z is passed as a byte to the workload's terminal. SIGTSTP then keeps
	// its default action, so that suspend can stop this process with it.
	if j.relay == nil {
		caught = append(caught, syscall.SIGTSTP)
	}
	signal.Notify(j.signals.received, caught...)
}

// collectLaunchSignals returns the signals that arrive during the launch. A terminating signal
// cancels a launch that is waiting, for example for a pool or for its input.
func (j *job) collectLaunchSignals(launched <-chan struct{}, cancel context.CancelCauseFunc) (pending []os.Signal) {
	for {
		select {
		case <-launched:
			return pending
		case s := <-j.signals.received:
			if pending = append(pending, s); terminates(s) {
				defer time.AfterFunc(launchGrace, func() { cancel(interruptedError{s}) }).Stop()
			}
		}
	}
}

// wait passes signals on until the run is over and the terminal is restored.
func (j *job) wait(pending []os.Signal) *runner.Result {
	finished := make(chan *runner.Result, 1)
	go func() {
		result := j.sandbox.Wait()
		j.finish()
		finished <- result
	}()
	// stopRequested is the time of the last Ctrl-Z that the command has not stopped for, or zero.
	var stopRequested time.Time
	handle := func(s os.Signal) {
		ended := j.commandEnded()
		if s == syscall.SIGTSTP && ended {
			stopRequested = time.Time{}
			stopSelf()
			return
		} else if s == syscall.SIGTSTP {
			stopRequested = time.Now()
		}
		// A command may handle the other signals and go on.
		if s == syscall.SIGTERM || terminates(s) && ended {
			j.signals.requestExit(s)
			j.sandbox.AbandonOutput()
		}
		j.forward(s.(syscall.Signal))
	}
	for _, s := range pending {
		handle(s)
	}
	var lingering <-chan time.Time
	for ended := j.sandbox.Ended(); ; {
		select {
		case result := <-finished:
			return result
		case <-ended:
			ended, lingering = nil, time.After(lastOutputGrace)
		case <-lingering:
			// No command is left to take Ctrl-C as a byte, so the caller's terminal must send signals again.
			if j.relay.pause(); time.Since(stopRequested) < stopMemory {
				stopSelf()
			}
		case s := <-j.signals.received:
			handle(s)
		case <-j.suspended:
			if !stopRequested.IsZero() || j.relay != nil {
				j.suspend()
			}
			stopRequested = time.Time{}
		}
	}
}

func (j *job) commandEnded() bool {
	select {
	case <-j.sandbox.Ended():
		return true
	default:
		return false
	}
}

func (j *job) forward(s syscall.Signal) {
	if terminates(s) {
		// After Ctrl-C the user is still present, and can review the changes made so far.
		j.cancelPrompts(s == syscall.SIGTERM || s == syscall.SIGHUP)
	}
	switch s {
	case syscall.SIGWINCH:
		if j.relay != nil {
			j.relay.resize()
			return
		}
		fallthrough
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP:
		// A terminal sends these to the whole group.
		j.sandbox.SignalGroup(s)
	default:
		j.sandbox.Signal(s)
	}
}

// suspend stops this process after the command has stopped, so that the caller's shell takes
// the terminal back. When this process is continued, it continues the command.
func (j *job) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	j.relay.pause()
	if j.relay != nil {
		// The caller's terminal was in raw mode, so it sent no SIGTSTP to the rest of the job.
		_ = syscall.Kill(0, syscall.SIGTSTP)
	} else {
		stopSelf()
	}
	select {
	case <-continued:
	// The kernel ignores SIGTSTP in an orphaned process group, so SIGCONT may never come.
	case <-time.After(200 * time.Millisecond):
	}
	j.relay.resume()
	j.sandbox.SignalGroup(syscall.SIGCONT)
}
