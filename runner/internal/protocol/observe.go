package protocol

import (
	"net/netip"
	"syscall"

	"github.com/sbxc/sbxc/policy"
)

// Trace asks init to watch the workload's system calls.
type Trace struct {
	// Successes asks for what worked too, once each.
	Successes bool
}

// Traced is one thing that a system call tried.
type Traced struct {
	Verb policy.Verb
	// Errno is zero if the call worked.
	Errno syscall.Errno `json:",omitempty"`

	// Path holds none of the sandbox's links. Spelt is the path that the workload
	// gave, made absolute, if that differs. Both are bytes, as names need not be UTF-8.
	Path, Spelt []byte      `json:",omitempty"`
	AccessFlags AccessFlags `json:",omitempty"`
	Dir         bool        `json:",omitempty"`

	// Call names a system call that the filter refused.
	Call string `json:",omitempty"`
	// Address is where a connection was to go.
	Address netip.AddrPort `json:",omitzero"`
}

// AccessFlags is a set of facts on how a call uses a path.
type AccessFlags uint8

// The facts.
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

// Has reports whether m includes a fact.
func (m AccessFlags) Has(fact AccessFlags) bool { return m&fact != 0 }

// Staged says where a directory's writes go: the upper and work directories of an overlay.
type Staged struct{ Upper, Work string }
