// Package native is the default back end: init starts the command itself.
package native

import (
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/initproc/commands"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Backend implements [backend.Backend].
type Backend struct{}

// Traits implements [backend.Backend].
func (Backend) Traits() backend.Traits {
	return backend.Traits{Name: "native", Isolation: policy.Process, Native: true}
}

// Budget returns the policy's limit, since there is no engine to count.
func (Backend) Budget(_ policy.QuotaName, limit int64) int64 { return limit }

// Check accepts every policy.
func (Backend) Check(backend.Request) ([]byte, error) { return nil, nil }

// Prepare has nothing to add.
func (Backend) Prepare(*protocol.Launch) error { return nil }

// Start forks the command from init.
func (Backend) Start(s *backend.Sandbox) (backend.Started, error) {
	pid, err := s.Workload.Start(s.Handles)
	return backend.Started{PID: pid}, err
}

// Open prepares the calling thread to fork the commands.
func (Backend) Open(s *backend.Sandbox, report backend.Reporter) (backend.Commands, error) {
	return commands.OnThisThread(s.Workload, s.Handles, watchdog.Proc(s.Root.Proc), report)
}

// RunGuest fails, since this back end starts no guest.
func (Backend) RunGuest([]string) int { return 1 }
