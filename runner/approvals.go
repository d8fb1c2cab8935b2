package runner

import (
	"context"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// approvals puts a session's questions to the caller, and turns the answers into events.
type approvals struct {
	// approve is nil if there is no approver.
	approve func(context.Context, policy.Access) bool
	events  *router

	// ctx is that of the questions which init asks. It ends with the workload.
	ctx    context.Context
	cancel context.CancelFunc
	open   sync.WaitGroup
}

func newApprovals(ctx context.Context, c *config, events *router) *approvals {
	a := &approvals{approve: c.Approve, events: events}
	a.ctx, a.cancel = context.WithCancel(ctx)
	return a
}

// ask is for a question whose command is unknown.
func (a *approvals) ask(ctx context.Context, access policy.Access) bool {
	return a.askFor(ctx, func() *eventLog { return a.events.of(0) }, access)
}

func (a *approvals) askFor(ctx context.Context, log func() *eventLog, access policy.Access) bool {
	kind := Declined
	if a.approve(ctx, access) {
		kind = Approved
	}
	log().announce(Event{Kind: kind, Access: access, Message: access.String()})
	return kind == Approved
}

// askInBackground returns at once, so that init's other reports are still read.
func (a *approvals) askInBackground(access policy.Access, answer func(approved bool)) {
	a.open.Go(func() { answer(a.ask(a.ctx, access)) })
}

// close withdraws the open question of init's.
func (a *approvals) close() {
	a.cancel()
	a.open.Wait()
}
