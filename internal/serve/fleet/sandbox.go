//go:build linux

package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
)

// Sandbox is a session that belongs to a tenant. It is safe for concurrent use.
type Sandbox struct {
	ID string
	Spec
	Session *launch.Session
	// ending is cancelled when the sandbox is killed, or its session has ended.
	ending   context.Context
	beginEnd context.CancelFunc
	// gone is closed once the session has ended and its workspace is removed.
	gone chan struct{}
	// shutDown is set when [Fleet.Close] kills the sandbox.
	shutDown atomic.Bool

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
	commands map[uint32]*Command
	starting int
	lastPID  uint32
}

// Deadline returns when the sandbox expires.
func (s *Sandbox) Deadline() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deadline
}

// SetTimeout makes the sandbox expire after a time from now, and at quota.timeout at the latest.
func (s *Sandbox) SetTimeout(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit := s.Template.Policy().Quota(policy.QuotaTimeout); !limit.Unlimited {
		timeout = min(timeout, time.Duration(limit.Value)-time.Since(s.Session.Started))
	}
	if s.deadline = time.Now().Add(timeout); s.timer == nil {
		s.timer = time.AfterFunc(timeout, s.Kill)
	} else {
		s.timer.Reset(timeout)
	}
}

func (s *Sandbox) stopTimer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}

// AtEnd has a function called when the sandbox begins to end. The end waits for open file calls, so it must make those finish.
func (s *Sandbox) AtEnd(f func()) (forget func() bool) { return context.AfterFunc(s.ending, f) }

// ShutDown reports whether the sandbox was killed because its server is stopping.
func (s *Sandbox) ShutDown() bool { return s.shutDown.Load() }

// Kill ends the sandbox, and returns once nothing of it is left.
func (s *Sandbox) Kill() {
	s.beginEnd()
	_, _ = s.Session.Close() // The fleet logs the error.
	<-s.gone
}
