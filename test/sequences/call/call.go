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
	At, At2     int
	Path, Path2 string
	Flags       int
	// Value is the mode, length, time or group, or the text to write, as a number.
	Value int
	// Into is the slot that receives a new descriptor.
	Into int
	// Legacy selects the call without "at" in its name, where the architecture has one.
	Legacy bool
	// Race repeats the call while another thread swaps the first path with Decoy.
	Race  Race
	Decoy string
}

// Race says what another thread swaps during a call.
type Race string

// The races.
const (
	// Buffer rewrites the path in the caller's memory.
	Buffer Race = "buffer"
	// Name exchanges the first name of the path with the decoy in the file system.
	Name Race = "name"
)

// Result is the outcome of a call.
type Result struct {
	// Errno is empty on success.
	Errno string
	// Data is what the call read.
	Data string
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
		text += fmt.Sprintf(" while swapping its %s with %q", c.Race, c.Decoy)
	}
	return text
}
