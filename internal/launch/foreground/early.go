package foreground

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signals are the signals of a process that runs one job. They are caught from before the policy is
// loaded until the process exits, so that none of them can end it between two audit records.
type Signals struct {
	received chan os.Signal
	// exitRequested is closed once exitSignal is set.
	exitRequested chan struct{}
	exitSignal    syscall.Signal
	exitOnce      sync.Once
}

// CatchSignals catches the signals that would end this process.
func CatchSignals() *Signals {
	// A write to a standard stream without a reader now fails with EPIPE. An ignored SIGPIPE would do the
	// same, but the workload would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s := &Signals{received: make(chan os.Signal, 16), exitRequested: make(chan struct{})}
	signal.Notify(s.received, syscall.SIGTERM, syscall.SIGQUIT)
	// Under nohup these stay ignored, for the workload too.
	for _, each := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(each) {
			signal.Notify(s.received, each)
		}
	}
	return s
}

// Prepare calls prepare, which may block, as on a policy that is a FIFO. At a signal it returns an error
// at once, and leaves prepare running. The caller must then not use what prepare sets.
func (s *Signals) Prepare(prepare func() error) error {
	done := make(chan error, 1)
	go func() { done <- prepare() }()
	select {
	case err := <-done:
		return err
	case received := <-s.received:
		s.requestExit(received)
		return interruptedError{received}
	}
}

// check returns an error if a signal has arrived since Prepare.
func (s *Signals) check() error {
	select {
	case received := <-s.received:
		s.requestExit(received)
		return interruptedError{received}
	default:
		return nil
	}
}

// interruptedError is why a command did not start.
type interruptedError struct{ signal os.Signal }

func (e interruptedError) Error() string {
	return "interrupted by " + unix.SignalName(e.signal.(syscall.Signal))
}
