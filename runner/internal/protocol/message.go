// Package protocol is what the supervisor and the sandbox's init process say to each
// other. Both are the same binary, so the messages carry no version.
package protocol

import (
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// Hostname is the name of every sandbox.
const Hostname = "sandbox"

// Launch is the first message to init. Its descriptors are standard input, output
// and error, then those that Cgroup and Guards announce, in that order.
type Launch struct {
	UID, GID int
	Files    Files
	// Guards is nil when no guard lies inside a grant.
	Guards *Guards
	// Network is nil without a proxy, and Trace unless the workload is traced.
	Network *Network
	Trace   *Trace
	// Guest is nil when init starts the workload itself.
	Guest *Guest

	Dir       string
	Args, Env []string
	// Terminal makes standard input the workload's controlling terminal.
	Terminal bool
	Seccomp  []byte

	// Limits that are zero are lifted.
	Timeout   time.Duration
	OpenFiles uint64
	FileSize  uint64
	Cgroup    Cgroup
	Watchdog  Watchdog
}

// Files is the sandbox's file tree.
type Files struct {
	// Mounts each come after the one that holds them. The first is /.
	Mounts []Mount
	Links  []Link
	// Directories must exist, even if they hold nothing.
	Dirs []string
	// Root says that the caller is root, and so owns the kernel's files.
	Root bool
	// Runtime, if set, runs from the host's files, which so stay in init's namespace.
	Runtime Engine
	// Scratch is the size of all scratch together; zero is no bound.
	Scratch int64
	// Programs is nil unless only these files may be executed.
	Programs []string
}

// Mount is one region of the tree.
type Mount struct {
	Path    string
	Backing policy.Backing
	Rights  policy.Rights
	// Source is the host's path, free of links, of a host, state or cgroup mount.
	Source string
	// Content fills a generated file.
	Content []byte
	File    bool
	// Special marks a device, socket or FIFO. Using one writes nothing to its file
	// system, so it is mounted read-only, which keeps its mode and owner as they are.
	Special bool
	// Devices lets device nodes in the mount be opened.
	Devices bool
	// System marks the system base.
	System bool
	// Closed keeps Landlock from giving the workload the rights.
	Closed bool
	// Stage takes the writes in place of the source.
	Stage *Staged
}

// Link is a symbolic link that the sandbox needs, and no grant brings.
type Link struct{ Path, Target string }

// Guards is what init needs to arrange the supervisor's tree again.
type Guards struct {
	Layout policy.Layout
	Grants []policy.Grant
	Guards []policy.Guard
	// Sockets asks for the host's sockets inside grants to be masked.
	Sockets bool
	// Journal announces a descriptor for the crash journal.
	Journal bool
}

// Cgroup announces the descriptors through which the workload joins its cgroups.
type Cgroup struct {
	// Unified announces a cgroup v2 directory.
	Unified bool
	// Tasks counts the tasks files of cgroup v1.
	Tasks int
}

// Watchdog holds the quotas that no cgroup enforces. Zero leaves one unwatched.
type Watchdog struct{ Memory, Processes, Millicores int64 }

// Order is a later message to init.
type Order struct {
	// Signal goes to the command, or with Group to its process group.
	Signal syscall.Signal
	Group  bool
	// End kills everything in the sandbox.
	End bool
}

// Report is a message from init. One field is set.
type Report struct {
	// Network comes before Started, with the descriptors of the proxy's listeners.
	Network     bool
	Started     *Started
	Failed      *Failure
	Suspended   bool
	Quarantined *Quarantine
	Traced      *Traced
	Ended       *Ended
}

// Started says that the command runs.
type Started struct {
	// Masked lists the denied paths that were found at launch.
	Masked []string
}

// Stage is a step of a launch.
type Stage string

// The stages whose failures have a known fix.
const (
	StageNamespaces Stage = "namespaces"
	StageProc       Stage = "proc"
	StageCgroup     Stage = "cgroup"
	StageLookup     Stage = "lookup"
	StageExec       Stage = "exec"
)

// Failure says why the command did not start.
type Failure struct {
	Stage   Stage
	Errno   syscall.Errno
	Message string
	// Program is the file that could not be executed.
	Program string
}

func (f *Failure) Error() string { return f.Message }

// Quarantine says that a protected path appeared, and was moved aside.
type Quarantine struct{ Path, To, Rule string }

// Ended says that no process of the workload is left.
type Ended struct {
	Status syscall.WaitStatus
	// Quota is the one that init stopped the workload for.
	Quota policy.QuotaName
	// Fault is why init could not go on enforcing, and so stopped the workload.
	Fault string
	// Reached is a quota that a failed command ran into without being stopped.
	Reached      policy.QuotaName
	NetworkTried bool

	User, System time.Duration
	PeakMemory   int64
}
