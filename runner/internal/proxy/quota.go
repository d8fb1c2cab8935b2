package proxy

import (
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// slotWait is how long a new connection waits for a slot. A workload may close one connection
// and open the next before the proxy has seen the close.
const slotWait = 200 * time.Millisecond

// slots enforces quota.connections.
type slots struct {
	// taken is nil when there is no limit.
	taken chan struct{}
	// full is set when a wait has timed out, so that later connections are refused without
	// waiting. It is cleared when a slot is freed.
	full atomic.Bool
}

func newSlots(limit policy.Limit) *slots {
	if limit.Unlimited {
		return &slots{}
	}
	return &slots{taken: make(chan struct{}, min(limit.Value, math.MaxInt32))}
}

func (s *slots) tryTake() bool {
	select {
	case s.taken <- struct{}{}:
		return true
	default:
		return s.taken == nil
	}
}

// take takes a slot. If none is free it calls reclaim, which reports whether one soon will be.
func (s *slots) take(reclaim func() bool) bool {
	if s.tryTake() {
		return true
	}
	if reclaim() {
		return s.wait()
	}
	// A connection may become idle enough during the wait.
	return !s.full.Load() && (s.wait() || reclaim() && s.wait())
}

func (s *slots) wait() bool {
	select {
	case s.taken <- struct{}{}:
		return true
	case <-time.After(slotWait):
		s.full.Store(true)
		return false
	}
}

// expectFree makes the next connection wait for a slot again, because one is about to be
// freed.
func (s *slots) expectFree() { s.full.Store(false) }

func (s *slots) free() {
	if s.taken != nil {
		<-s.taken
		s.expectFree()
	}
}

// budget enforces quota.upload or quota.download, over all connections.
type budget struct {
	limit     int64
	requested atomic.Int64
	reached   func()
	err       error
}

func newBudget(p *policy.Policy, name policy.QuotaName, reached func(policy.QuotaName)) *budget {
	b := &budget{limit: math.MaxInt64, reached: sync.OnceFunc(func() { reached(name) })}
	if limit := p.Quota(name); !limit.Unlimited {
		b.limit, b.err = limit.Value, netio.QuotaError(string(name)+" reached "+p.DescribeQuota(name))
	}
	return b
}

// take charges n bytes and returns how many of them may pass, with an error if not all may.
func (b *budget) take(n int) (int, error) {
	over := b.requested.Add(int64(n)) - b.limit
	if over <= 0 || n == 0 {
		return n, nil
	}
	b.reached()
	return int(max(0, int64(n)-over)), b.err
}

func (b *budget) used() int64 { return min(b.requested.Load(), b.limit) }

func (c *connection) TryTakeSlot() bool { return c.proxy.slots.tryTake() }

func (c *connection) FreeSlot() { c.proxy.slots.free() }

func (c *connection) UploadErr() error {
	if b := c.proxy.upload; b.requested.Load() > b.limit {
		return b.err
	}
	return nil
}

// serverConn implements [handler.ServerConn].
type serverConn struct {
	net.Conn
	owner *connection
}

func (s *serverConn) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if allowed, quotaErr := s.owner.proxy.download.take(n); quotaErr != nil {
		return allowed, quotaErr
	}
	return n, err
}

func (s *serverConn) Write(p []byte) (int, error) {
	allowed, quotaErr := s.owner.proxy.upload.take(len(p))
	n, err := s.Conn.Write(p[:allowed])
	if quotaErr != nil {
		return n, quotaErr
	}
	return n, err
}

func (s *serverConn) NetConn() net.Conn { return s.Conn }

func (s *serverConn) Close() error {
	s.owner.untrack(s.Conn)
	return s.Conn.Close()
}
