package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// exit ends a command with a status. The error, which may be nil, is printed first.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprintf("exit status %d", e.status) }

// ExitWith ends a command with a workload's status, after printing the error if there is one.
func ExitWith(status int, err error) error { return exit{status, err} }

// These end a command that has printed its own messages.
var (
	// ErrFinding is for a check that ran and did not pass.
	ErrFinding error = exit{status: 1}
	// ErrFailed is for a command that could not do its job.
	ErrFailed error = exit{status: failed}
)

const failed = 2

// FailureAnnotation replaces the status of ErrFailed for a command that passes on a workload's
// own statuses.
const FailureAnnotation = "failure status"

func failureStatus(cmd *cobra.Command) int {
	if status, err := strconv.Atoi(cmd.Annotations[FailureAnnotation]); err == nil {
		return status
	}
	return failed
}
