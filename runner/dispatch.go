package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// ErrSessionEnded is wrapped by the error of a command or a file call that comes after the end of its session.
var ErrSessionEnded = errors.New("the session has ended")

// dispatcher sends a session's commands to init, and hands each its reports.
type dispatcher struct {
	*session
	// outputBytes counts the output of all commands and file calls.
	outputBytes atomic.Int64
	// over ends with the session.
	over context.Context
	// explaining guards the plan's view of the host's files.
	explaining sync.Mutex

	mu      sync.Mutex
	last    protocol.ProcessID
	pending map[protocol.ProcessID]*handle
	// ended is set, once, when init has ended the session.
	ended *stopReason
}

// handle receives the reports about one command.
type handle struct {
	id protocol.ProcessID
	// started has one value. master is set before that for a command with a terminal.
	started chan error
	master  int
	// done is closed once the command has ended, as ended says, or its session has, for the reason in sessionEnd.
	done       chan struct{}
	ended      *protocol.Ended
	sessionEnd stopReason
	running    bool
}

// register gives a command its id. Its events go to the log from now on.
func (d *dispatcher) register(events *eventLog) (*handle, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.config.policy
	switch limit := quota.Limit(p, policy.QuotaProcesses); {
	case d.ended != nil:
		return nil, endedError(*d.ended)
	// Cgroup v1 lets a process join a group that is full.
	case limit > 0 && int64(d.router.count()) >= limit:
		return nil, fmt.Errorf("the session's commands have reached %s; end one first", p.DescribeQuota(policy.QuotaProcesses))
	case d.last == protocol.MaxProcessID:
		return nil, errors.New("the session has run as many commands as it can count; open another")
	}
	d.last++
	h := &handle{id: d.last, started: make(chan error, 1), master: -1, done: make(chan struct{})}
	d.pending[h.id] = h
	d.router.add(h.id, events)
	return h, nil
}

func endedError(reason stopReason) error {
	if reason.message == "" {
		return ErrSessionEnded
	}
	return fmt.Errorf("%w: %s", ErrSessionEnded, reason.message)
}

func (d *dispatcher) kill(h *handle) { d.init.Order(protocol.Order{Process: h.id, Kill: true}) }

// readReports returns when the session has ended.
func (d *dispatcher) readReports() *protocol.Ended {
	for {
		switch report, descriptors, err := d.init.Receive(); {
		case err != nil:
			return &protocol.Ended{Fault: "the sandbox's init was killed"}
		case d.handleReport(nil, report):
		case report.Process != 0:
			d.deliver(report, descriptors.One(protocol.TerminalMaster))
		case report.Ended != nil:
			return report.Ended
		}
	}
}

// deliver does not trust the order of the reports, since a guest shares a kernel with the workload.
func (d *dispatcher) deliver(report *protocol.Report, master int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.pending[report.Process]
	switch {
	case h != nil && !h.running && report.Started != nil:
		h.master, h.running = master, true
		h.started <- nil
		return
	case h != nil && !h.running && report.Failed != nil:
		delete(d.pending, h.id)
		d.router.retire(h.id, true)
		h.started <- report.Failed
	case h != nil && h.running && report.Ended != nil:
		delete(d.pending, h.id)
		d.router.retire(h.id, report.Gone)
		h.ended = report.Ended
		close(h.done)
	case h == nil && report.Gone:
		d.router.retire(report.Process, true)
	}
	if master >= 0 {
		unix.Close(master)
	}
}

// endAll ends the commands that are left, and refuses later ones.
func (d *dispatcher) endAll(reason stopReason) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = &reason
	for _, h := range d.pending {
		d.router.retire(h.id, true)
		if !h.running {
			h.started <- endedError(reason)
		}
		h.ended, h.sessionEnd = &protocol.Ended{}, reason
		close(h.done)
	}
	clear(d.pending)
}
