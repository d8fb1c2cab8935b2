// Package commands starts, signals and reaps the commands of a session. It runs in the process that is
// process 1 for them.
package commands

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Config is what a table works with.
type Config struct {
	Tags Tags
	// Start forks a command with its streams, and returns its process id. [Table.Serve] calls it.
	Start func(p *protocol.Process, stdio [3]int) (pid int, err error)
	// Report sends a report to the supervisor, with copies of the descriptors.
	Report func(*protocol.Report, ...protocol.Descriptor)
	// FileSize says that quota.file_size has a limit.
	FileSize bool
	// Blame, if set, returns the quota that has ended a command whose first process has exited.
	Blame func(id protocol.ProcessID, failed bool) policy.QuotaName
	// Release, if set, learns that nothing is left of a command that a quota has ended.
	Release func(id protocol.ProcessID)
}

// Table holds the commands that are running, and those that have left processes behind.
type Table struct {
	Config
	// wake tells Serve of new entries in queue. born tells the reaper, and busy [Table.Await], that there may be a child again.
	wake, born, busy chan struct{}

	mu       sync.Mutex
	queue    []*command
	commands map[protocol.ProcessID]*command
	leaders  map[int]*command
	// early has the exits that were reaped while a command was being started, which may be that command's.
	early    map[int]exit
	starting bool
	stopped  bool
}

type command struct {
	*protocol.Process
	stdio [3]int
	// leader is zero until the command has started. master is -1 without a terminal.
	leader, master int
	// exit is set once the leader has been reaped.
	exit *exit
	// killing is set while all of the command's processes are being killed.
	killing  bool
	killed   chan struct{}
	quota    policy.QuotaName
	reported bool
}

type exit struct {
	status unix.WaitStatus
	usage  unix.Rusage
}

// New returns an empty table.
func New(config Config) *Table {
	return &Table{
		Config: config, wake: make(chan struct{}, 1), born: make(chan struct{}, 1), busy: make(chan struct{}, 1),
		commands: map[protocol.ProcessID]*command{}, leaders: map[int]*command{}, early: map[int]exit{},
	}
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Order carries out an order about a command, and takes over its descriptors. It does not wait for a start, which
// the workload can hold up by stopping the new process.
func (t *Table) Order(order *protocol.Order, d protocol.Descriptors) {
	if order.Kill {
		t.Kill(order.Process, "")
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := t.commands[order.Process]; {
	case order.Start != nil:
		c = &command{Process: order.Start, master: -1, stdio: [3]int{d.One(protocol.Stdin), d.One(protocol.Stdout), d.One(protocol.Stderr)}}
		t.commands[c.ID], t.queue = c, append(t.queue, c)
		notify(t.wake)
	case c == nil || c.leader == 0 || c.exit != nil:
	case order.Resize != nil:
		confine.Resize(c.master, *order.Resize)
		t.report(c, protocol.Report{Resized: true})
	case order.Group:
		_ = unix.Kill(-c.leader, order.Signal) // The command may have just exited.
	default:
		_ = unix.Kill(c.leader, order.Signal)
	}
}

// Serve starts the commands on the calling thread, and never returns.
func (t *Table) Serve() {
	go t.reap()
	for range t.wake {
		for c := t.next(); c != nil; c = t.next() {
			pid, err := t.start(c)
			t.started(c, pid, err)
		}
	}
}

func (t *Table) next() (c *command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) > 0 && !t.stopped {
		c, t.queue, t.starting = t.queue[0], t.queue[1:], true
	}
	return c
}

func (t *Table) start(c *command) (pid int, err error) {
	if c.Terminal {
		var slave int
		if c.master, slave, err = confine.OpenTerminal(c.Size); err != nil {
			return 0, err
		}
		defer unix.Close(slave)
		c.stdio = [3]int{slave, slave, slave}
	} else {
		for _, fd := range c.stdio {
			defer unix.Close(fd)
		}
	}
	if err := t.Tags.setNext(c.ID); err != nil {
		return 0, err
	}
	return t.Start(c.Process, c.stdio)
}

func (t *Table) started(c *command, pid int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	early, exited := t.early[pid]
	clear(t.early)
	t.starting = false
	if err != nil {
		c.closeTerminal()
		delete(t.commands, c.ID)
		t.report(c, protocol.Report{Failed: protocol.FailureOf(err)})
		return
	}
	c.leader = pid
	var terminal []protocol.Descriptor
	if c.Terminal {
		terminal = append(terminal, protocol.Descriptor{Name: protocol.TerminalMaster, FD: c.master})
	}
	t.report(c, protocol.Report{Started: &protocol.Started{}}, terminal...)
	if exited {
		c.exit = &early
		t.settle(c, t.Tags.Members())
	} else {
		t.leaders[pid] = c
	}
	notify(t.born)
	notify(t.busy)
}

// Await returns once a command has started since its last call.
func (t *Table) Await() { <-t.busy }

// Members is [Tags.Members].
func (t *Table) Members() map[protocol.ProcessID][]int { return t.Tags.Members() }

// HasTerminal reports whether a command was started on a terminal.
func (t *Table) HasTerminal(id protocol.ProcessID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.commands[id] != nil && t.commands[id].Terminal
}

func (c *command) closeTerminal() {
	if c.master >= 0 {
		unix.Close(c.master)
	}
	c.master = -1
}

// report is called with the lock held, which keeps a command's reports in order.
func (t *Table) report(c *command, r protocol.Report, descriptors ...protocol.Descriptor) {
	if r.Process = c.ID; !t.stopped {
		t.Report(&r, descriptors...)
	}
}

// reap reaps the commands, and the orphans that they leave.
func (t *Table) reap() {
	for {
		var e exit
		switch pid, err := unix.Wait4(-1, &e.status, unix.WALL, &e.usage); {
		case errors.Is(err, unix.ECHILD):
			<-t.born
		case err == nil:
			t.reaped(pid, e)
		}
	}
}

func (t *Table) reaped(pid int, e exit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.leaders[pid]
	if c != nil {
		c.exit = &e
		delete(t.leaders, pid)
	} else if t.starting {
		t.early[pid] = e
	}
	// The last process of an ended command is an orphan, so it is reaped here.
	var members map[protocol.ProcessID][]int
	for _, each := range t.commands {
		if each.exit != nil && (c == nil || each == c) {
			if members == nil {
				members = t.Tags.Members()
			}
			t.settle(each, members)
		}
	}
}

// settle reports on a command whose leader has exited. One that is being killed has ended only when nothing of it is left.
func (t *Table) settle(c *command, members map[protocol.ProcessID][]int) {
	gone := len(members[c.ID]) == 0
	if !c.killing && !c.reported && c.quota == "" && t.Blame != nil {
		if quota := t.Blame(c.ID, c.exit.status != 0); gone {
			c.quota = quota
		} else if quota != "" {
			t.kill(c, quota)
		}
	}
	if c.killing {
		return
	} else if c.quota != "" && gone && t.Release != nil {
		t.Release(c.ID)
	}
	switch {
	case !c.reported:
		c.reported = true
		c.closeTerminal()
		t.report(c, protocol.Report{Ended: t.outcome(c), Gone: gone})
	case gone:
		t.report(c, protocol.Report{Gone: true})
	}
	if gone {
		delete(t.commands, c.ID)
	}
}

func (t *Table) outcome(c *command) *protocol.Ended {
	status, usage := c.exit.status, &c.exit.usage
	ended := &protocol.Ended{
		Status: syscall.WaitStatus(status), Quota: c.quota,
		User: time.Duration(usage.Utime.Nano()), System: time.Duration(usage.Stime.Nano()), PeakMemory: usage.Maxrss << 10,
	}
	if ended.Quota == "" && t.FileSize && confine.ExceededFileSize(ended.Status) {
		ended.Quota = policy.QuotaFileSize
	}
	return ended
}

// Kill kills all that a command has started, whether or not it is still running. quota is the reason, if there is one.
// The returned channel is closed once nothing is left.
func (t *Table) Kill(id protocol.ProcessID, quota policy.QuotaName) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.commands[id]
	if c == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	if !c.killing {
		t.kill(c, quota)
	}
	return c.killed
}

func (t *Table) kill(c *command, quota policy.QuotaName) {
	if c.reported && quota != "" {
		t.report(c, protocol.Report{Warning: "quota." + string(quota) + " was reached, so what an earlier command had left running was killed"})
	}
	c.killing, c.quota, c.killed = true, quota, make(chan struct{})
	go t.killAll(c)
}

// killAll repeats its search, since a process may fork between a search and its signal.
func (t *Table) killAll(c *command) {
	defer close(c.killed)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		t.mu.Lock()
		// A process that forks and exits can slip through one search, but it is then still there as a zombie,
		// because the reaper waits for the lock.
		members := t.Tags.Members()
		for _, pid := range members[c.ID] {
			_ = unix.Kill(pid, unix.SIGKILL) // It may have just exited.
		}
		failed := t.commands[c.ID] != c
		if failed || t.stopped || c.exit != nil && len(members[c.ID]) == 0 {
			if c.killing = false; !failed && c.exit != nil {
				t.settle(c, members)
			}
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()
		time.Sleep(pause)
	}
}

// Stop ends the reports and the starts, so that the end of the session is not taken for that of each command.
func (t *Table) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}
