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
	// finding is held while init looks for a port's command, which then comes through found.
	finding sync.Mutex
	found   chan protocol.ProcessID
	// sealing counts the undo logs that are being sealed.
	sealing sync.WaitGroup

	mu   sync.Mutex
	last protocol.ProcessID
	// pending has the commands of which some process may be left.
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
	// resizes has a channel for each resize that init has not answered yet. The answer closes it.
	resizes []chan struct{}
	// undo names the command's own undo log, if it has one. sealed is done when that is complete, or if it is still being written.
	undo   protocol.UndoName
	sealed sync.WaitGroup
}

func newDispatcher(s *session) *dispatcher {
	d := &dispatcher{session: s, pending: map[protocol.ProcessID]*handle{}, found: make(chan protocol.ProcessID, 1)}
	s.router.findPort = d.findPort
	return d
}

func (d *dispatcher) findPort(port uint16) protocol.ProcessID {
	d.finding.Lock()
	defer d.finding.Unlock()
	d.init.Order(protocol.Order{FindPort: port})
	select {
	case id := <-d.found:
		return id
	case <-d.over.Done():
		return 0
	}
}

// register gives a command its id. Its events go to the log from now on.
func (d *dispatcher) register(events *eventLog, runID, program string) (*handle, error) {
	name, err := nameForUndo(runID, program)
	if err != nil {
		return nil, err
	} else if d.undoLog == nil {
		name = protocol.UndoName{}
	}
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
	h := &handle{id: d.last, undo: name, started: make(chan error, 1), master: -1, done: make(chan struct{})}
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

// resize does not wait for init. The terminal's input does that, in awaitResizes.
func (d *dispatcher) resize(h *handle, size protocol.Size) {
	d.mu.Lock()
	open := h.master >= 0 && h.ended == nil
	if open {
		h.resizes = append(h.resizes, make(chan struct{}))
	}
	d.mu.Unlock()
	if open {
		d.init.Order(protocol.Order{Process: h.id, Resize: &size})
	}
}

// awaitResizes returns once the resizes that were ordered before the call have been answered, or the command has ended.
func (d *dispatcher) awaitResizes(h *handle) {
	d.mu.Lock()
	resizes := h.resizes
	d.mu.Unlock()
	if len(resizes) > 0 {
		select {
		case <-resizes[len(resizes)-1]:
		case <-h.done:
		}
	}
}

// readReports returns when the session has ended.
func (d *dispatcher) readReports() *protocol.Ended {
	for {
		switch report, descriptors, err := d.init.Receive(); {
		case err != nil:
			return &protocol.Ended{Fault: "the sandbox's init was killed"}
		case d.handleReport(nil, report):
		case report.FoundPort:
			select {
			case d.found <- report.Process:
			default:
			}
		case report.Process != 0:
			d.checkMemoryKill(report)
			d.deliver(report, descriptors.One(protocol.TerminalMaster))
		case report.Ended != nil:
			return report.Ended
		}
	}
}

// checkMemoryKill does not blame quota.memory for a kill that the sandbox's own cgroup has not caused.
func (d *dispatcher) checkMemoryKill(report *protocol.Report) {
	ended, budgets := report.Ended, d.quotas.PerCommand
	if ended != nil && ended.Quota == policy.QuotaMemory && budgets != nil && budgets.Memory > 0 && d.quotas.Cgroups.Exceeded() != policy.QuotaMemory {
		ended.Quota = ""
		d.router.of(report.Process).warn(killedFromOutside)
	}
}

// deliver does not trust the order of the reports, since a guest shares a kernel with the workload.
func (d *dispatcher) deliver(report *protocol.Report, master int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch h := d.pending[report.Process]; {
	case h == nil:
	case !h.running && report.Started != nil:
		h.master, h.running = master, true
		h.started <- nil
		return
	case !h.running && report.Failed != nil:
		d.forget(h, &d.sealing)
		h.started <- report.Failed
	case h.running && h.ended == nil && report.Ended != nil:
		if d.router.retire(h.id, false); report.Gone {
			d.forget(h, &h.sealed)
		}
		h.ended = report.Ended
		close(h.done)
	case report.Resized && len(h.resizes) > 0:
		close(h.resizes[0])
		h.resizes = h.resizes[1:]
	case h.ended != nil && report.Gone:
		d.forget(h, &d.sealing)
	}
	if master >= 0 {
		unix.Close(master)
	}
}

// forget drops a command of which nothing is left, and seals its undo log in the background. The caller holds the lock.
func (d *dispatcher) forget(h *handle, sealed *sync.WaitGroup) {
	delete(d.pending, h.id)
	if d.router.retire(h.id, true); h.undo.ID != "" {
		sealed.Add(1)
		d.sealing.Go(func() {
			defer sealed.Done()
			d.undoLog.Seal(h.undo.ID, d.events.warn)
		})
	}
}

// endAll ends the commands that are left, and refuses later ones.
func (d *dispatcher) endAll(reason stopReason) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = &reason
	for _, h := range d.pending {
		if h.ended != nil {
			d.forget(h, &d.sealing)
			continue
		}
		if d.forget(h, &h.sealed); !h.running {
			h.started <- endedError(reason)
		}
		h.ended, h.sessionEnd = &protocol.Ended{}, reason
		close(h.done)
	}
}
