package runner

import (
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/wire"
)

// Observation is an access that a traced workload made.
type Observation struct {
	Access  policy.Access
	Refused bool
}

// prepareTrace runs before the launch is sent.
func (s *Sandbox) prepareTrace(*wire.Launch) error { return nil }

// traced takes what init saw.
func (s *Sandbox) traced(*wire.Traced) {}
