package runner

import (
	"errors"

	"github.com/sbxc/sbxc/runner/internal/host/pool"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/streams"
)

// ErrPoolFull is wrapped by the error for a run that found no free slot in a pool. A later
// attempt may succeed.
var ErrPoolFull = pool.ErrFull

// ErrInput is wrapped by the error for a run whose arguments or standard input fail the checks
// of the policy's input block. The error never quotes an argument or a value.
var ErrInput = streams.ErrInput

// StartError says why a command did not start. No workload has run.
type StartError struct {
	// Cause is [Refused], [NotPermitted] or [NotFound].
	Cause Cause
	Err   error
}

func (e *StartError) Error() string { return e.Err.Error() }

// Unwrap returns the reason.
func (e *StartError) Unwrap() error { return e.Err }

// Exit returns the exit status for the error.
func (e *StartError) Exit() int {
	switch e.Cause {
	case NotPermitted:
		return ExitNotPermitted
	case NotFound:
		return ExitNotFound
	}
	return ExitRefused
}

func startErrorOf(err error) *StartError {
	switch command, ok := errors.AsType[*resolve.CommandError](err); {
	case ok && command.NotFound:
		return &StartError{Cause: NotFound, Err: command.Err}
	case ok:
		return &StartError{Cause: NotPermitted, Err: command.Err}
	}
	return &StartError{Cause: Refused, Err: err}
}
