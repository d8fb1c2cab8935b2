package netio

import (
	"context"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// ConnectTimeout is a policy's quota.connect_timeout. It applies separately to each step of
// connecting, such as the lookup, the dial and a TLS handshake.
type ConnectTimeout struct{ Policy *policy.Policy }

// Deadline returns when a step that starts now times out, or zero if there is no limit.
func (t ConnectTimeout) Deadline() time.Time {
	if limit := t.Policy.Quota(policy.QuotaConnectTimeout); !limit.Unlimited {
		return time.Now().Add(time.Duration(limit.Value))
	}
	return time.Time{}
}

// Err returns the [TimeoutError] for a step that timed out.
func (t ConnectTimeout) Err() error {
	return TimeoutError{t.Policy.DescribeQuota(policy.QuotaConnectTimeout)}
}

// Run runs one step, and cancels its context at the deadline.
func (t ConnectTimeout) Run(ctx context.Context, step func(context.Context) error) error {
	deadline := t.Deadline()
	if deadline.IsZero() {
		return step(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := step(ctx)
	if err != nil && !time.Now().Before(deadline) {
		return t.Err()
	}
	return err
}

// TimeoutError reports that quota.connect_timeout was exceeded.
type TimeoutError struct{ quota string }

func (e TimeoutError) Error() string { return "no answer within " + e.quota }
