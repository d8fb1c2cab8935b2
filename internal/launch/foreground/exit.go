package foreground

import (
	"os"
	"syscall"
	"time"
)

// exitGrace is how long a write may wait for its reader once a signal has told this process to end.
const exitGrace = time.Second

// requestExit notes a signal that is meant to end this process, and not only the command.
func (s *Signals) requestExit(received os.Signal) {
	s.exitOnce.Do(func() {
		s.exitSignal = received.(syscall.Signal)
		close(s.exitRequested)
	})
}

// Finish waits until [Stderr] has been written. It must be called after the last audit record and the
// report. From then on, a signal ends a process that is blocked in a write.
func (s *Signals) Finish() {
	go func() {
		for received := range s.received {
			if terminates(received) {
				s.requestExit(received)
			} else if received == syscall.SIGTSTP {
				stopSelf()
			}
		}
	}()
	go func() {
		<-s.exitRequested
		time.Sleep(exitGrace)
		os.Exit(128 + int(s.exitSignal))
	}()
	messages.flush()
}

// stopSelf stands in for the default action of SIGTSTP, which is lost once that signal has been caught.
func stopSelf() { _ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) }
