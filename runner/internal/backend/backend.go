// Package backend defines the interface of a back end: the part of the runner that starts
// the command once init has built the sandbox.
//
// The namespaces, the file tree, the guards, the egress proxy and the cgroups are the same
// for every back end. Each back end is a package beneath this one, and has one line in
// the table of package registry.
package backend

import (
	"syscall"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// Backend is one way to start a command. Its methods are called in up to three processes,
// so it keeps no state: what Check decides reaches the others as an encoded configuration.
type Backend interface {
	Traits() Traits

	// Budget returns the limit to put on the cgroups or the watchdog for a quota. It is more
	// than the policy's limit if they also count the back end's engine. It is called in the
	// supervisor, and only for a quota that has a limit.
	Budget(quota policy.QuotaName, limit int64) int64
	// Check refuses a policy that the back end cannot enforce, or else returns its
	// configuration. It is called in the supervisor, before any file is created.
	Check(Request) (config []byte, err error)
	// Prepare adds the back end's own files and settings to a complete launch. It is called
	// in the supervisor.
	Prepare(*protocol.Launch) error

	// Start starts the command. It is called in init, inside the built sandbox.
	Start(*Sandbox) (Started, error)
	// Open takes the place of Start for a session whose commands come as orders. The Sandbox has no
	// streams, and its Workload no command. Open is called on the thread that then calls [Commands.Serve].
	Open(*Sandbox, Reporter) (Commands, error)
	// RunGuest is the main function of the back end's guest, if it has one, and returns its
	// exit status. See package guest.
	RunGuest(args []string) int
}

// Pauser is implemented by a back end whose processes must not be paused with SIGSTOP.
type Pauser interface {
	// Pause pauses or resumes the whole workload, for the watchdog. It is called in init, after Start or Open.
	// The Sandbox has only its Launch and its Root.
	Pause(s *Sandbox, paused bool) error
}

// Traits are the facts about a back end that the rest of the runner needs.
type Traits struct {
	// Name identifies the back end in messages.
	Name string
	// Isolation is the strongest isolation that it provides.
	Isolation policy.Isolation
	// Native says that the command is a direct child of init. Only such a command can be
	// traced, and its result names no runtime.
	Native bool
	// Runtime says that a caller may choose the back end by Name.
	Runtime bool
	// MapToRoot says that the caller must appear as root in the user namespace.
	MapToRoot bool
	// NoLandlock says that Landlock does not apply to the command, so the host's sockets
	// must be masked by mounts.
	NoLandlock bool
	// PipeFiles says that a standard stream which is a regular file must be copied through
	// a pipe.
	PipeFiles bool
	// FileServerRoot is set if a file server makes the command's changes to files. It is the
	// directory at which that server sees the sandbox's tree.
	FileServerRoot string
	// ServesInodes says that this server does not tell the names of a file apart.
	ServesInodes bool
}

// Request is what a back end checks.
type Request struct {
	Policy *policy.Policy
	Plan   *resolve.Plan
	// Command is the first argument of the command. It is empty if a policy is only being resolved.
	Command string
	// Path is the caller's PATH.
	Path string
	// Accel and GuestDir are the options for a microVM. HasImage says that an image replaces the system base.
	Accel, GuestDir string
	HasImage        bool
	Warn            func(message string)
}

// Sandbox is what init has built. The descriptors are init's: a back end whose workload
// cannot receive descriptors, such as a virtual machine, relays the streams itself.
type Sandbox struct {
	Launch   *protocol.Launch
	Root     *rootfs.Root
	Workload *confine.Workload
	Handles  confine.Handles
	// AdaptFilter gives the filter of a file server the exceptions that the workload's has for the write broker.
	AdaptFilter func(filter []byte) []byte
}

// Started is a command that is running.
type Started struct {
	// PID is the child of init that receives the command's signals, and whose exit is the
	// end of the command.
	PID int
	// Outcome is nil if that child's status is the command's. Otherwise it is called after
	// the child's exit, and returns how the command ended, or nil if that is unknown.
	Outcome func() *protocol.Ended
	// Signal, if set, sends a signal other than SIGKILL to a command that is not that child.
	Signal func(signal syscall.Signal, group bool)
	// Tries is set by a back end with a network stack of its own. It is called after the child's exit, and may return nil.
	Tries func() *protocol.NetworkTries
}

// Reporter sends a report to the supervisor, with copies of the descriptors.
type Reporter = func(*protocol.Report, ...protocol.Descriptor)

// Commands runs the commands of a session. See package commands.
type Commands interface {
	// Serve does the work that needs the thread of [Backend.Open], and never returns.
	Serve()
	// Order carries out an order about a command, and takes over its descriptors. It does not block.
	Order(*protocol.Order, protocol.Descriptors)
	// Stop ends the reports, before init kills every process.
	Stop()
}

// Remote is implemented by [Commands] that run in a guest.
type Remote interface {
	// AwaitEnd blocks until the guest can run no more commands, and returns the Quota, Fault or Lost that says why.
	AwaitEnd() protocol.Ended
}
