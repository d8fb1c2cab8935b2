package relay

import (
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Guest is the end of the relay at which the commands run.
type Guest struct {
	// BeforeEnd, if set, is called before the end of a command is reported, for one command at a time. It returns
	// whether an address outside has been tried since its last call.
	BeforeEnd func() (addressTried bool)

	link   *link
	ending sync.Mutex

	mu       sync.Mutex
	commands map[protocol.ProcessID]*running
}

type running struct {
	streams
	// reports has room for all of a command's: its start, its end, and that nothing is left.
	reports chan *protocol.Report
}

// NewGuest returns a guest that has not yet answered the host.
func NewGuest(from io.Reader, to io.Writer) *Guest {
	return &Guest{link: newLink(from, to, maxFromHost), commands: map[protocol.ProcessID]*running{}}
}

// Fail tells the host why the guest cannot serve.
func (g *Guest) Fail(err error) { g.link.send(&message{Failed: protocol.FailureOf(err)}) }

// End has the host end the session at a quota.
func (g *Guest) End(quota policy.QuotaName) {
	g.link.send(&message{Ended: &protocol.Ended{Quota: quota}})
}

// Lookup reports a DNS query under a policy without egress.
func (g *Guest) Lookup(name policy.Host) { g.link.send(&message{Lookup: &name}) }

// Serve passes the host's orders on to commands that report to [Guest.Report]. It returns when the host has gone.
func (g *Guest) Serve(commands backend.Commands) {
	g.link.send(&message{Started: true})
	for {
		switch m, err := g.link.receive(); {
		case err != nil:
			return
		case m.Chunk != nil:
			g.deliver(m)
		case m.Order != nil && m.Order.Start != nil:
			g.start(commands, m)
		case m.Order != nil:
			commands.Order(m.Order, nil)
		}
	}
}

func (g *Guest) deliver(m *message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c := g.commands[m.Process]; c != nil {
		_ = c.deliver(m.Chunk) // The host keeps the rules.
	}
}

func (g *Guest) start(commands backend.Commands, m *message) {
	c := &running{reports: make(chan *protocol.Report, 3)}
	g.mu.Lock()
	g.commands[m.Process] = c
	g.mu.Unlock()
	go g.follow(m.Process, c)
	if m.Order.Start.Terminal {
		commands.Order(m.Order, nil)
	} else if stdio, err := c.openPipes(g.link, m); err != nil {
		c.reports <- &protocol.Report{Failed: protocol.FailureOf(err)}
	} else {
		commands.Order(m.Order, stdio)
	}
}

// openPipes returns the command's ends.
func (c *running) openPipes(l *link, m *message) (stdio protocol.Descriptors, err error) {
	for number, name := range []protocol.DescriptorName{protocol.Stdin, protocol.Stdout, protocol.Stderr} {
		// The first is the command's end.
		var ends [2]int
		if number == stderr && m.StderrIs != stderr {
			ends[0], err = unix.FcntlInt(uintptr(stdio[m.StderrIs].FD), unix.F_DUPFD_CLOEXEC, 0)
		} else if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
			if number != stdin {
				ends[0], ends[1] = ends[1], ends[0]
			}
			c.add(l, m.Process, number, ends[1], number != stdin)
		}
		if err != nil {
			for _, d := range stdio {
				unix.Close(d.FD)
			}
			return nil, os.NewSyscallError("opening the command's streams", err)
		}
		stdio = append(stdio, protocol.Descriptor{Name: name, FD: ends[0]})
	}
	return stdio, nil
}

// Report is the [backend.Reporter] of the commands. It does not wait for the host.
func (g *Guest) Report(r *protocol.Report, descriptors ...protocol.Descriptor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.commands[r.Process]
	if c == nil || r.Started == nil && r.Failed == nil && r.Ended == nil && !r.Gone {
		return
	}
	if master := protocol.Descriptors(descriptors).One(protocol.TerminalMaster); master >= 0 {
		// If descriptors have run out, the terminal stays silent, and the command can still be killed.
		_ = c.addTerminal(g.link, r.Process, master, stdout)
	}
	c.reports <- r
}

// follow sends a command's reports. Its end waits for its output, which the supervisor then expects to find in its pipes.
func (g *Guest) follow(id protocol.ProcessID, c *running) {
	for r := range c.reports {
		if r.Ended != nil {
			c.each((*stream).flush)
			g.reportTries(id, r.Ended)
		}
		g.link.send(&message{Process: id, Started: r.Started != nil, Failed: r.Failed, Ended: r.Ended, Gone: r.Gone})
		if r.Started != nil {
			c.each((*stream).start)
		} else if r.Failed != nil || r.Gone {
			break
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c.each((*stream).close)
	delete(g.commands, id)
}

func (g *Guest) reportTries(id protocol.ProcessID, ended *protocol.Ended) {
	g.ending.Lock()
	defer g.ending.Unlock()
	if g.BeforeEnd == nil || !g.BeforeEnd() {
		return
	}
	// The tries of all commands are counted together, so only a failure points at this one.
	if ended.Status == 0 {
		id = 0
	}
	g.link.send(&message{Process: id, Address: true})
}
