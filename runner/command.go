package runner

import (
	"io"
	"time"
)

// Command is one command of a [Session].
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// ID names the command, as [Options.ID] names a run.
	ID string
	// Dir is the working directory in the sandbox. A relative one starts at the workspace, which is the default.
	Dir string
	// Env has more variables for this command alone. One that the policy sets, a secret's placeholder and sbxc's
	// own, such as HOME and PATH, keep their values, and the result has a warning.
	Env map[string]string

	// The streams are copied through pipes. A nil Stdin is empty, and a nil output is dropped. The command waits while a
	// writer blocks, and gets a broken pipe if it fails.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, runs the command on a new pseudo-terminal of that size. All output then goes to Stdout.
	Terminal *TerminalSize

	// Timeout ends the command and all that it started. Zero leaves only the session's quota.timeout.
	Timeout time.Duration
	// Notify is called with the command's events, one at a time, until it has its result. It must not block.
	Notify func(Event)
}

// TerminalSize is the size of a terminal, in characters.
type TerminalSize struct{ Rows, Columns uint16 }
