package protocol

import (
	"net/netip"
	"syscall"

	"github.com/sbxc/sbxc/policy"
)

// Trace asks init to watch the workload's system calls.
type Trace struct {
	// Successes asks for the calls that succeeded too, each distinct one once.
	Successes bool
}

// Traced is one access that a system call attempted.
type Traced struct {
	Verb policy.Verb
	// Errno is zero if the call worked.
	Errno syscall.Errno `json:",omitempty"`

	// Path holds none of the sandbox's links. Spelt is the path that the workload
	// gave, made absolute, if that differs. Both are bytes, as names need not be UTF-8.
	Path, Spelt []byte      `json:",omitempty"`
	AccessFlags AccessFlags `json:",omitempty"`
	Dir         bool        `json:",omitempty"`

	// Wanted is a path beneath a directory that could not be made, for which the directory may have been needed.
	Wanted []byte `json:",omitempty"`
	// Obstacle is set for a call that says why a program fails, and then nothing else is.
	Obstacle Obstacle `json:",omitempty"`

	// Call names a system call that the filter refused.
	Call string `json:",omitempty"`
	// Address is where a connection was to go.
	Address netip.AddrPort `json:",omitzero"`
}

// Obstacle is a property of the sandbox that a program has run into, and that is no denial of one access.
type Obstacle uint8

// The obstacles.
const (
	// NestedSandbox is a failure to make a namespace, to map its ids or to mount in it.
	NestedSandbox Obstacle = iota + 1
	// UntracedChild is a child that was started with CLONE_UNTRACED, which is done in order to call ptrace.
	UntracedChild
	// AlreadyTraced is a ptrace call that the filter allows, and that failed.
	AlreadyTraced
	// OtherID is a failure to become another user or group, or to give one a file.
	OtherID
	// OpenFiles is EMFILE.
	OpenFiles
	// ProcWrite is a failure to write to a file in /proc.
	ProcWrite
	// NoOpenat2 is the ENOSYS that openat2 always gets.
	NoOpenat2
)

// AccessFlags says how a system call uses a path.
type AccessFlags uint8

// The flags.
const (
	// Looks only asks about the file, as stat and access do.
	Looks AccessFlags = 1 << iota
	// Creates needs the directory to exist, and not the file.
	Creates
	// MakesDir says that what it creates is a directory.
	MakesDir
	// OnLink acts on a link itself, and not on its target.
	OnLink
	// Maps loads the file as a library.
	Maps
)

// Has reports whether f includes a flag.
func (f AccessFlags) Has(flag AccessFlags) bool { return f&flag != 0 }
