package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// exitStatus ends a command that has printed its own messages.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const (
	// exitFinding is a check that ran and did not pass.
	exitFinding exitStatus = 1
	// exitError is a command that could not do its job.
	exitError exitStatus = 2
)

// failureAnnotation replaces exitError for a command that passes on a workload's
// own statuses.
const failureAnnotation = "failure status"

func failureStatus(cmd *cobra.Command) int {
	if status, err := strconv.Atoi(cmd.Annotations[failureAnnotation]); err == nil {
		return status
	}
	return int(exitError)
}
