package runner

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/network"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
)

// uploadDrain is the wait for the egress proxy to deliver what a command sent before it exited.
type uploadDrain struct {
	// cancel is set by begin.
	cancel atomic.Pointer[context.CancelFunc]
}

// begin returns the context for wait, which interrupt ends.
func (d *uploadDrain) begin(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	d.cancel.Store(&cancel)
	return ctx, cancel
}

// wait ends early with the context, or at the timeout of a run that began at start.
func (d *uploadDrain) wait(ctx context.Context, n *network.Network, p *policy.Policy, start time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if timeout := time.Duration(quota.Limit(p, policy.QuotaTimeout)); timeout > 0 {
		defer time.AfterFunc(time.Until(start.Add(timeout)), cancel).Stop()
	}
	n.Drain(ctx)
}

// interrupt ends the wait, if it has begun, for a signal that would have ended the command.
func (d *uploadDrain) interrupt(signal syscall.Signal) {
	switch signal {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGKILL:
		if cancel := d.cancel.Load(); cancel != nil {
			(*cancel)()
		}
	}
}
