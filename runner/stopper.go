package runner

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/initclient"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// endTimeout is how long init gets to end the workload before it is killed itself.
const endTimeout = 10 * time.Second

// stopReason is why a run was stopped. The zero value means that it was not.
type stopReason struct {
	cause   Cause
	quota   policy.QuotaName
	message string
}

func cancelledBy(ctx context.Context) stopReason {
	return stopReason{cause: Cancelled, message: context.Cause(ctx).Error()}
}

func quotaReached(p *policy.Policy, name policy.QuotaName) stopReason {
	reason := stopReason{cause: OverQuota, quota: name}
	subject := string(name)
	switch name {
	case policy.QuotaTimeout:
		reason.cause, subject = TimedOut, "time"
	case policy.QuotaFileSize:
		subject = "a file"
	case policy.QuotaDisk:
		subject = "the added files"
	}
	reason.message = fmt.Sprintf("%s reached %s", subject, p.DescribeQuota(name))
	return reason
}

// stopper ends a session on behalf of any of its parts. The first reason is the one reported.
type stopper struct {
	init *initclient.Client

	mu       sync.Mutex
	reason   stopReason
	killer   *time.Timer
	finished bool
}

// stop orders init to end the workload.
func (s *stopper) stop(reason stopReason) {
	if s.setReason(reason, endTimeout) {
		s.init.Order(protocol.Order{End: true})
	}
}

// kill kills init at once. Unlike stop, it works before init has its launch.
func (s *stopper) kill(reason stopReason) { s.setReason(reason, 0) }

func (s *stopper) setReason(reason stopReason, killAfter time.Duration) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killer != nil || s.finished {
		return false
	}
	s.reason, s.killer = reason, time.AfterFunc(killAfter, s.init.Kill)
	return true
}

// current returns the reason so far.
func (s *stopper) current() stopReason {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason
}

// finish returns the reason, and ignores any later one.
func (s *stopper) finish() stopReason {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished = true; s.killer != nil {
		s.killer.Stop()
	}
	return s.reason
}
