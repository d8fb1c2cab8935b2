package relay

import (
	"errors"
	"io"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// killGrace is how long the reader of a killed command's output may hold up the report of its end.
const killGrace = 250 * time.Millisecond

// Host is init's end of the relay. It implements [backend.Remote].
type Host struct {
	link   *link
	report backend.Reporter
	// wake tells of new entries in orders.
	wake  chan struct{}
	ended chan protocol.Ended

	mu       sync.Mutex
	orders   []*message
	commands map[protocol.ProcessID]*ordered
	stopped  bool
}

// ordered is a command of which the guest has not yet said that nothing is left.
type ordered struct {
	streams
	// terminal is the socket that the supervisor gets in place of the terminal's master, or -1.
	terminal       int
	args           []string
	started, ended bool
}

// Connect waits until the guest takes orders.
func Connect(from io.Reader, to io.Writer, report backend.Reporter) (*Host, error) {
	h := &Host{
		link: newLink(from, to, maxFromGuest), report: report,
		wake: make(chan struct{}, 1), ended: make(chan protocol.Ended, 1), commands: map[protocol.ProcessID]*ordered{},
	}
	switch m, err := h.link.receive(); {
	case err == nil && m.Failed != nil:
		return nil, checkedFailure(m.Failed, nil)
	case err != nil || !m.Started:
		return nil, errors.New("sbxc's own binary did not start in the guest")
	}
	return h, nil
}

// Order implements [backend.Commands].
func (h *Host) Order(order *protocol.Order, d protocol.Descriptors) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := &message{Process: order.Process, Order: order}
	switch c := h.commands[order.Process]; {
	case order.Start != nil:
		m.Process, c = order.Start.ID, &ordered{terminal: -1, args: order.Start.Args}
		h.commands[m.Process] = c
		if !order.Start.Terminal {
			m.StderrIs = c.addPipes(h.link, m.Process, d)
		} else if err := c.addSocket(h.link, m.Process); err != nil {
			h.forget(m.Process)
			h.send(&protocol.Report{Process: m.Process, Failed: protocol.FailureOf(err)})
			return
		}
	case c == nil:
		return
	case order.Kill:
		c.each(func(s *stream) { _ = s.file.SetWriteDeadline(time.Now().Add(killGrace)) }) // The stream may be closed.
	}
	h.orders = append(h.orders, m)
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// addPipes returns the stream that standard error is. One pipe for two streams keeps their order.
func (c *ordered) addPipes(l *link, id protocol.ProcessID, d protocol.Descriptors) (stderrIs int) {
	fds := [3]int{d.One(protocol.Stdin), d.One(protocol.Stdout), d.One(protocol.Stderr)}
	for stderrIs < stderr && !fileat.SameFile(fds[stderrIs], fds[stderr]) {
		stderrIs++
	}
	for number, fd := range fds {
		if number == stderr && stderrIs != stderr {
			unix.Close(fd)
		} else {
			c.add(l, id, number, fd, number == stdin)
		}
	}
	return stderrIs
}

// addSocket stands in for a terminal, which only the guest's kernel can provide.
func (c *ordered) addSocket(l *link, id protocol.ProcessID) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[0])
	c.terminal = ends[1]
	return c.addTerminal(l, id, ends[0], stdin)
}

func (c *ordered) closeTerminal() {
	if c.terminal >= 0 {
		unix.Close(c.terminal)
	}
	c.terminal = -1
}

// Serve implements [backend.Commands].
func (h *Host) Serve() {
	go func() { h.ended <- h.listen() }()
	for range h.wake {
		h.mu.Lock()
		orders := h.orders
		h.orders = nil
		h.mu.Unlock()
		for _, m := range orders {
			// Input takes the same link, so from here on it cannot overtake the order.
			if h.link.send(m); m.Order.Resize != nil {
				h.mu.Lock()
				h.send(&protocol.Report{Process: m.Process, Resized: true})
				h.mu.Unlock()
			}
		}
	}
}

// AwaitEnd implements [backend.Remote].
func (h *Host) AwaitEnd() protocol.Ended { return <-h.ended }

// Stop implements [backend.Commands].
func (h *Host) Stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
}

// listen returns when the guest has ended the session, has gone, or has broken a rule.
func (h *Host) listen() protocol.Ended {
	for {
		m, err := h.link.receive()
		if err == nil && m.Process == 0 && m.Ended != nil {
			if quota := checkedEnd(m.Ended).Quota; quota != "" {
				return protocol.Ended{Quota: quota}
			}
			err = errProtocol
		} else if err == nil {
			err = h.handle(m)
		}
		if errors.Is(err, errProtocol) {
			return protocol.Ended{Fault: "the sandbox's guest can no longer be used: " + err.Error()}
		} else if err != nil {
			return protocol.Ended{Lost: "the sandbox's guest has exited"}
		}
	}
}

func (h *Host) handle(m *message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch c := h.commands[m.Process]; {
	case m.Lookup != nil:
		name, _ := policy.ParseHost(string(*m.Lookup))
		h.send(&protocol.Report{Tries: &protocol.NetworkTries{Lookups: []policy.Host{name}}})
	case m.Address && (c != nil || m.Process == 0):
		h.send(&protocol.Report{Process: m.Process, Tries: &protocol.NetworkTries{Address: true}})
	// A stream can still be busy when its command has gone.
	case c == nil && m.Chunk != nil:
	case c == nil:
		return errProtocol
	case !c.started:
		return h.handleStart(c, m)
	case m.Chunk != nil:
		return c.deliver(m.Chunk)
	// Ended comes once, and Gone with it or later.
	case c.ended == (m.Ended != nil), c.ended && !m.Gone:
		return errProtocol
	default:
		if c.ended = true; m.Gone {
			h.forget(m.Process)
		}
		h.send(&protocol.Report{Process: m.Process, Ended: checkedEnd(m.Ended), Gone: m.Gone})
	}
	return nil
}

func (h *Host) handleStart(c *ordered, m *message) error {
	switch {
	case m.Failed != nil:
		h.forget(m.Process)
		h.send(&protocol.Report{Process: m.Process, Failed: checkedFailure(m.Failed, c.args)})
	case m.Started:
		var terminal []protocol.Descriptor
		if c.started = true; c.terminal >= 0 {
			terminal = append(terminal, protocol.Descriptor{Name: protocol.TerminalMaster, FD: c.terminal})
		}
		h.send(&protocol.Report{Process: m.Process, Started: &protocol.Started{}}, terminal...)
		c.closeTerminal()
		c.each((*stream).start)
	default:
		return errProtocol
	}
	return nil
}

// send and forget are called with the lock held.
func (h *Host) send(r *protocol.Report, descriptors ...protocol.Descriptor) {
	if !h.stopped {
		h.report(r, descriptors...)
	}
}

func (h *Host) forget(id protocol.ProcessID) {
	h.commands[id].closeTerminal()
	h.commands[id].each((*stream).close)
	delete(h.commands, id)
}

// checkedEnd keeps only what a guest can know. It accepts nil.
func checkedEnd(e *protocol.Ended) *protocol.Ended {
	if e == nil {
		return nil
	}
	checked := &protocol.Ended{Status: e.Status, User: e.User, System: e.System, PeakMemory: e.PeakMemory}
	if e.Quota == policy.QuotaMemory || e.Quota == policy.QuotaProcesses || e.Quota == policy.QuotaFileSize {
		checked.Quota = e.Quota
	}
	if e.Reached == policy.QuotaScratch {
		checked.Reached = e.Reached
	}
	return checked
}

// checkedFailure lets the guest blame only the program that was ordered, since the supervisor inspects that on the host.
func checkedFailure(f *protocol.Failure, args []string) *protocol.Failure {
	checked := &protocol.Failure{Errno: f.Errno, Message: plain.Line(f.Message)}
	if len(args) == 0 {
		return checked
	}
	if f.Stage == protocol.StageDirectory || f.Stage == protocol.StageLookup || f.Stage == protocol.StageExec {
		checked.Stage = f.Stage
	}
	if checked.Program = args[0]; path.Base(f.Program) == args[0] {
		checked.Program = f.Program
	}
	return checked
}
