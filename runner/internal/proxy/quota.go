package proxy

import (
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// slotWait covers the moment between a workload closing one connection and the proxy
// seeing that, in which it may already have opened the next.
const slotWait = 200 * time.Millisecond

// slots enforces quota.connections.
type slots struct {
	// taken is nil when there is no limit.
	taken chan struct{}
	// full says that waiting has been in vain since a slot was last freed.
	full atomic.Bool
}

func newSlots(limit policy.Limit) *slots {
	if limit.Unlimited {
		return &slots{}
	}
	return &slots{taken: make(chan struct{}, min(limit.Value, math.MaxInt32))}
}

func (s *slots) takeNow() bool {
	select {
	case s.taken <- struct{}{}:
		return true
	default:
		return s.taken == nil
	}
}

func (s *slots) take() bool {
	if ok := s.takeNow(); ok || s.full.Load() {
		return ok
	}
	select {
	case s.taken <- struct{}{}:
		return true
	case <-time.After(slotWait):
		s.full.Store(true)
		return false
	}
}

// expectRoom has the next connection wait again, since one is about to end.
func (s *slots) expectRoom() { s.full.Store(false) }

func (s *slots) free() {
	if s.taken != nil {
		<-s.taken
		s.expectRoom()
	}
}

// budget enforces quota.upload or quota.download, over all connections.
type budget struct {
	limit   int64
	asked   atomic.Int64
	reached func()
	err     error
}

type spentError struct{ text string }

func (e spentError) Error() string { return e.text }

func isSpent(err error) bool { return errors.As(err, new(spentError)) }

func newBudget(p *policy.Policy, name policy.QuotaName, reached func(policy.QuotaName)) *budget {
	b := &budget{limit: math.MaxInt64, reached: sync.OnceFunc(func() { reached(name) })}
	if limit := p.Quota(name); !limit.Unlimited {
		b.limit, b.err = limit.Value, spentError{string(name) + " reached " + p.DescribeQuota(name)}
	}
	return b
}

// take returns how many of n bytes may pass, with an error if that is not all.
func (b *budget) take(n int) (int, error) {
	over := b.asked.Add(int64(n)) - b.limit
	if over <= 0 || n == 0 {
		return n, nil
	}
	b.reached()
	return int(max(0, int64(n)-over)), b.err
}

func (b *budget) exhausted() bool { return b.asked.Load() > b.limit }

func (b *budget) spent() int64 { return min(b.asked.Load(), b.limit) }

// serverConn is a connection to a server, whose bytes are charged to the budgets.
type serverConn struct {
	net.Conn
	owner *connection
}

func (s *serverConn) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if allowed, spent := s.owner.gate.download.take(n); spent != nil {
		return allowed, spent
	}
	return n, err
}

func (s *serverConn) Write(p []byte) (int, error) {
	allowed, spent := s.owner.gate.upload.take(len(p))
	n, err := s.Conn.Write(p[:allowed])
	if spent != nil {
		return n, spent
	}
	return n, err
}

func (s *serverConn) Close() error {
	s.owner.disown(s.Conn)
	return s.Conn.Close()
}
