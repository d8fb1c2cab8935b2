package foreground

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner"
)

// launchGrace is how long a launch may still take after a signal that would end it.
// The command may be running already, and the signal is then the command's to handle.
const launchGrace = 300 * time.Millisecond

func ends(s os.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGQUIT || s == syscall.SIGTERM || s == syscall.SIGHUP
}

func (j *job) catchSignals() {
	caught := []os.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}
	// Under nohup these stay ignored, for the workload too.
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			caught = append(caught, s)
		}
	}
	// With the relay, Ctrl-Z is a byte for the workload's terminal, and the signal must
	// stay free to stop this process.
	if j.relay == nil {
		caught = append(caught, syscall.SIGTSTP)
	}
	signal.Notify(j.signals, caught...)
}

// listen returns the signals that come during the launch. One that would end the command
// cancels a launch that waits, as for a pool or for its input.
func (j *job) listen(launched <-chan struct{}, cancel context.CancelCauseFunc) (pending []os.Signal) {
	for {
		select {
		case <-launched:
			return pending
		case s := <-j.signals:
			if pending = append(pending, s); ends(s) {
				defer time.AfterFunc(launchGrace, func() { cancel(fmt.Errorf("interrupted by %s", unix.SignalName(s.(syscall.Signal)))) }).Stop()
			}
		}
	}
}

func (j *job) wait(pending []os.Signal) *runner.Result {
	ended := make(chan *runner.Result, 1)
	go func() { ended <- j.sandbox.Wait() }()
	asked := false
	take := func(s os.Signal) {
		asked = asked || s == syscall.SIGTSTP
		j.forward(s.(syscall.Signal))
	}
	for _, s := range pending {
		take(s)
	}
	for {
		select {
		case result := <-ended:
			return result
		case s := <-j.signals:
			take(s)
		case <-j.suspended:
			if asked || j.relay != nil {
				j.suspend()
			}
			asked = false
		}
	}
}

func (j *job) forward(s syscall.Signal) {
	if ends(s) {
		// After Ctrl-C a person is still there to review what was done so far.
		j.interruptQuestions(s == syscall.SIGTERM || s == syscall.SIGHUP)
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

// suspend stops this process because the command has stopped, so that the caller's
// shell takes the terminal back, and wakes the command when this process is woken.
func (j *job) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	j.relay.pause()
	if j.relay != nil {
		// The terminal did not send Ctrl-Z to the rest of the caller's job.
		_ = syscall.Kill(0, syscall.SIGTSTP)
	} else {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	select {
	case <-continued:
	// The kernel does not stop a job that no shell could continue.
	case <-time.After(200 * time.Millisecond):
	}
	j.relay.resume()
	j.sandbox.SignalGroup(syscall.SIGCONT)
}
