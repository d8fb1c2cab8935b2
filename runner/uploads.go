package runner

import (
	"context"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// drainUploads waits until the egress proxy has delivered what a command sent before it
// exited. The timeout, the context and a terminating signal end the wait. There is none after
// a command that was stopped or killed.
func (s *session) drainUploads(ctx context.Context, ended *protocol.Ended) {
	if s.network == nil || !ended.Status.Exited() || ended.Quota != "" || ended.Fault != "" {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.cancelDrain.Store(&cancel)
	if timeout := time.Duration(quota.Limit(s.config.policy, policy.QuotaTimeout)); timeout > 0 {
		defer time.AfterFunc(time.Until(s.startTime.Add(timeout)), cancel).Stop()
	}
	// A connection that still waits for approval will not get it.
	s.approvals.close()
	s.network.Drain(ctx)
}

// interruptDrain ends drainUploads, if that is running, for a signal that would have ended the command.
func (s *session) interruptDrain(signal syscall.Signal) {
	switch signal {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGKILL:
		if cancel := s.cancelDrain.Load(); cancel != nil {
			(*cancel)()
		}
	}
}
