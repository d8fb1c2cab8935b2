// Package protocol defines the messages between the supervisor and a sandbox's init.
// Both are the same binary, so the messages carry no version.
//
// The supervisor sends one [Launch], and then any number of [Order] messages. Init
// answers with [Report] messages. A message may carry named [Descriptors].
package protocol

import (
	"syscall"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/undo"
)

// Hostname is the host name of every sandbox.
const Hostname = "sandbox"

// Launch is the first message to init: the session to build, and the process to start
// in it. Without a process, the commands come as orders, and the session lasts until it is ended.
type Launch struct {
	Session
	Process Process
}

// HasProcess reports whether the launch is that of a run.
func (l *Launch) HasProcess() bool { return l.Process.ID != 0 }

// roughSize estimates the encoded size. Growing the buffer would copy the trust store several times.
func (l *Launch) roughSize() int {
	size := 32 << 10
	for _, m := range l.Files.Mounts {
		size += len(m.Content)
	}
	return size
}

// Session describes what all the processes of a sandbox share.
type Session struct {
	// UID and GID are the caller's. Inside they are the same, or 0 with MapToRoot.
	UID, GID  int
	MapToRoot bool
	Backend   Backend
	Files     Files
	// Guards is nil when no guard is inside a grant.
	Guards *Guards
	// Undo is nil unless the broker records the changes.
	Undo *undo.Header
	// Network is nil without an egress proxy, and Trace is nil without tracing.
	Network *bundle.Network
	Trace   *Trace
	Seccomp []byte
	// Approver says that the supervisor can answer a [Question].
	Approver bool
	// Linger has init wait after its last report, until the supervisor has read the cgroups' counters and kills it.
	Linger bool

	// A limit of zero means no limit.
	Timeout   time.Duration
	OpenFiles uint64
	FileSize  uint64
	Disk      int64
	Watchdog  Watchdog
	// PerCommand is set for a session whose commands are processes that init can see.
	PerCommand *CgroupBudgets
}

// Backend names the back end that starts the session's processes.
type Backend struct {
	Name string
	// Config holds the back end's own settings, in the form that [Encode] writes.
	Config []byte
}

// Watchdog holds the quotas that no cgroup enforces. Zero leaves one unwatched.
type Watchdog struct{ Memory, Processes, Millicores int64 }

// CgroupBudgets are the limits that cgroups enforce, or zero.
type CgroupBudgets struct{ Memory, Processes int64 }

// ProcessID identifies a process within its session. The supervisor chooses it, and it
// is unrelated to the kernel's process ids.
type ProcessID uint32

// MaxProcessID is the last [ProcessID].
const MaxProcessID = 1<<32 - 1

// Size is the size of a terminal.
type Size struct{ Rows, Columns uint16 }

// Process describes one command.
type Process struct {
	ID        ProcessID
	Dir       string
	Args, Env []string
	// Terminal makes standard input the process's controlling terminal. A command that comes as an order
	// has no streams then, and gets a new terminal of the given Size.
	Terminal bool
	Size     Size
	// Delegate starts no program, but a process that makes the system calls which its standard input asks for.
	Delegate bool
	// Undo is set for a command that has an undo log of its own.
	Undo UndoName
}

// UndoName is what differs between the undo logs of a session.
type UndoName struct{ ID, Program string }

// Order is a later message to init.
type Order struct {
	// Proceed is the first order. Init starts no process before it, because the eBPF programs are not attached yet.
	Proceed bool
	// Signal goes to Process, or with Group to its process group.
	Process ProcessID
	Signal  syscall.Signal
	Group   bool
	// Start starts a command, whose streams come with the order.
	Start *Process
	// Kill kills all that Process has started, and Resize changes the size of its terminal.
	Kill   bool
	Resize *Size
	// FindPort asks which command has the TCP socket with this local port. The answer is a report with FoundPort.
	FindPort uint16
	// End kills every process of the session.
	End bool
	// Answers says that Approved is the answer to the open [Question].
	Answers, Approved bool
}
