// Package approve enforces paths.approve in the sandbox's init. It parks each change beneath such an
// entry until the supervisor has asked the approver, and remembers the answer for each path.
package approve

import (
	"sync"

	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
)

// Gate is a [broker.Observer]. It has one question open at a time, so a caller that dies while it
// waits for its turn causes none.
type Gate struct {
	// ask is nil if there is no approver.
	ask     func(*protocol.Question)
	replies chan bool

	mu      sync.Mutex
	answers map[string]bool
	// asking is closed when the questions of one change have been answered. It is nil while none is open.
	asking chan struct{}
}

// New returns a gate that sends its questions with ask. If that is nil, it refuses without asking.
func New(ask func(*protocol.Question)) *Gate {
	return &Gate{ask: ask, replies: make(chan bool, 1), answers: map[string]bool{}}
}

// Answer gives the answer to the open question.
func (g *Gate) Answer(approved bool) { g.replies <- approved }

// Before implements [broker.Observer].
func (g *Gate) Before(c *broker.Change) error {
	requests, err := requestsOf(c)
	if err != nil || len(requests) == 0 {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var open []protocol.Question
	for _, r := range requests {
		switch approved, answered := g.answers[r.Path]; {
		case g.ask == nil, answered && !approved:
			return r.Refusal(r.guard, g.ask != nil)
		case !answered:
			open = append(open, r.Question)
		}
	}
	if len(open) == 0 {
		return nil
	}
	if g.asking == nil {
		g.asking = make(chan struct{})
		go g.askInTurn(open)
	}
	return broker.Wait(g.asking)
}

// After implements [broker.Observer].
func (*Gate) After(*broker.Change, error) {}

// askInTurn stops at the first question that is declined, since the change then fails.
func (g *Gate) askInTurn(questions []protocol.Question) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range questions {
		if _, answered := g.answers[q.Path]; answered {
			continue
		}
		g.mu.Unlock()
		g.ask(&q)
		approved := <-g.replies
		g.mu.Lock()
		if g.answers[q.Path] = approved; !approved {
			break
		}
	}
	close(g.asking)
	g.asking = nil
}
