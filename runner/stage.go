package runner

import (
	"context"

	"github.com/sbxc/sbxc/policy"
)

// Change is a write that was staged.
type Change struct {
	Path policy.Path `json:"path"`
}

// staging is where a dry run or a review keeps the workload's writes.
type staging struct{}

// prepareStage runs once the files are planned, and may change the plan's mounts.
func (s *Sandbox) prepareStage() error { return nil }

// settleStage runs once a sandbox that started is gone, and its result is known.
func (s *Sandbox) settleStage(context.Context) {}

// closeStage runs last, whether or not the sandbox started.
func (s *Sandbox) closeStage() {}
