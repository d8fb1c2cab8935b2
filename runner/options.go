package runner

import (
	"context"
	"io"
	"net/netip"

	"github.com/sbxc/sbxc/policy"
)

// Runtime is an OCI runtime, or a virtual machine monitor, that runs the command inside the sandbox's namespaces.
type Runtime string

// The runtimes. Runsc is gVisor.
const (
	Runc  Runtime = "runc"
	Crun  Runtime = "crun"
	Runsc Runtime = "runsc"
	QEMU  Runtime = "qemu"
)

// Accel is how a microVM's processor is run.
type Accel string

// The accelerators. TCG is software emulation, which is slow, and is used only if it is named.
const (
	KVM Accel = "kvm"
	TCG Accel = "tcg"
)

// PortMode says where the ports of network.listen appear on the host.
type PortMode uint8

// The modes.
const (
	// SamePorts publishes each port under its own number, on the host's loopback.
	SamePorts PortMode = iota
	// FreePorts publishes each on a free port, so that sessions can run side by side. [Session.Port] returns it.
	FreePorts
	// NoPorts binds nothing on the host. Only [Session.Dial] reaches the ports.
	NoPorts
)

// Options says what to run, and where.
type Options struct {
	// Args is the command and its arguments.
	Args []string
	// ID names the run for sbxc changes and sbxc undo, in 4 to 64 lower-case hexadecimal digits. No two
	// runs may have the same. The default is a random one.
	ID string
	// Workspace is what ./ means. The default is the current directory.
	Workspace string
	// Env is the caller's environment, from which the policy takes what it passes. It
	// also provides the home directory and PATH. Nil means this process's.
	Env []string

	// A nil stream is /dev/null. An [os.File] reaches the workload with no more access
	// than it was opened with, through a read-only mount or a pipe. Anything else is copied
	// through a pipe.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal makes Stdin the workload's controlling terminal. It must be a
	// pseudo-terminal that no session has.
	Terminal bool

	// Protect lists files and directories that the run must not change, such as those
	// that its policy came from.
	Protect []string
	// Deny lists files and directories that the run must not reach, such as an audit log.
	Deny []string
	// Strict refuses the run unless the kernel enforces every quota.
	Strict bool
	// AllowHome lets a grant cover the whole home directory, as ./ does when the
	// workspace is the home directory.
	AllowHome bool
	// CgroupParent is the directory of a cgroup beneath which to make the sandbox's.
	CgroupParent string
	// Runtime is looked up on the caller's PATH. Without one the runner starts the command
	// itself, unless the policy's isolation needs [Runsc] or [QEMU].
	Runtime Runtime
	// Accel is for a microVM, and defaults to [KVM]. Guest is the directory with its kernel, and defaults to microvm beside this program.
	Accel Accel
	Guest string
	// RootFS is an unpacked image that takes the place of the system base.
	RootFS string
	// Tenant keeps this run's pools and state apart from those of other tenants.
	Tenant string
	// PolicyFile is the path of the file that the policy came from. The run's state is private to it. Without
	// it, policies share their state if they have the same name, and so have their files.
	PolicyFile string

	// Admit, if set, is called with the resolution that the run is about to enforce, before
	// anything is created. An error refuses the run. A check made here is safe from a link that
	// changes after a call of [Resolve].
	Admit func(*Resolution) error
	// ReapLater lets [Sandbox.Wait] return while the sandbox's init is still exiting, which
	// takes the kernel several milliseconds if the policy has guards. The workload is gone by
	// then. The runner reaps init in the background; if the program exits first, process 1 must.
	ReapLater bool

	// Ports says where the ports of network.listen appear on the host.
	Ports PortMode
	// Resolve replaces the lookup of these host names. The addresses are checked like
	// any others.
	Resolve map[string][]netip.Addr
	// Roots holds certificates in PEM that upstream servers may be signed by, beside
	// the system's.
	Roots []byte
	// Approve decides on an access whose egress rule needs approval, and on the first change to each
	// path beneath a paths.approve entry. Without it the access is denied.
	Approve func(context.Context, policy.Access) bool
	// Suggest returns the edit of the policy that would allow a refused change, or "". It must not block.
	Suggest func(policy.Access) string

	// Trace reports refused files and system calls too. It slows the workload.
	Trace bool
	// Observe is called with each distinct access that a traced workload makes.
	Observe func(Observation)
	// DryRun stages writes and throws them away, and refuses requests that change things.
	DryRun bool
	// Review stages writes, and applies them if it returns true once the command has ended.
	Review func(context.Context, []Change) bool

	// Notify is called with events as they happen, one at a time. It must not block.
	Notify func(Event)
	// BeforeStderr is called before the runner copies output to Stderr, and may block. A caller that queues
	// its own messages for Stderr can flush them here, so that later output does not overtake them.
	BeforeStderr func()
}
