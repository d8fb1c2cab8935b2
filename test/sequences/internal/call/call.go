// Package call defines the messages between the sequence test and its driver.
package call

import "fmt"

// Slots is the number of descriptors that the driver keeps. They are numbered from 1.
const Slots = 4

// Call is one system call.
type Call struct {
	// Op is the name of the call, such as "mkdir" or "fchmod".
	Op string
	// At and At2 are the slots of the descriptors that Path and Path2 are relative to, or 0 for
	// the working directory. A call on a descriptor uses At.
	At, At2     int    `json:",omitzero"`
	Path, Path2 string `json:",omitzero"`
	Flags       int    `json:",omitzero"`
	// Value is the mode, length, time or group, or the text to write, as a number.
	Value int `json:",omitzero"`
	// Into is the slot that receives a new descriptor.
	Into int `json:",omitzero"`
	// Legacy selects the call without "at" in its name, where the architecture has one.
	Legacy bool `json:",omitzero"`
	// Race repeats the call while the first path is being swapped with Decoy.
	Race  Race   `json:",omitzero"`
	Decoy string `json:",omitzero"`
}

// Race says what is swapped during a call, and by whom.
type Race string

// The races.
const (
	// In Buffer, another thread rewrites the path in the caller's memory.
	Buffer Race = "buffer"
	// In Name, another thread exchanges the first name of the path with the decoy in the file system.
	Name Race = "name"
	// In Host, the test makes that exchange from outside the sandbox.
	Host Race = "host"
)

// Result is the outcome of a call.
type Result struct {
	// Errno is empty on success.
	Errno string `json:",omitzero"`
	// Data is what the call read.
	Data string `json:",omitzero"`
	// Mixed says that the repeats of a race did not all have the same errno.
	Mixed bool `json:",omitzero"`
	// Deleted is set with EROFS if the call's file, or the directory that it starts from, has lost the name by which it was opened.
	Deleted bool `json:",omitzero"`
}

func (c Call) String() string {
	text := fmt.Sprintf("%s(%d:%q", c.Op, c.At, c.Path)
	if c.Path2 != "" {
		text += fmt.Sprintf(", %d:%q", c.At2, c.Path2)
	}
	text += fmt.Sprintf(", flags %#o, value %#o)", c.Flags, c.Value)
	if c.Into != 0 {
		text += fmt.Sprint(" into ", c.Into)
	}
	if c.Legacy {
		text += " legacy"
	}
	if c.Race != "" {
		text += fmt.Sprintf(" in a %s race with %q", c.Race, c.Decoy)
	}
	return text
}
