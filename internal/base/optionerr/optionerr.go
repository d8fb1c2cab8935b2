// Package optionerr marks an error with the runner options that bear on it. The runner's
// messages name no command-line flags, since an embedder has none. The command uses the
// marks to add the names of its own.
package optionerr

// Option is a field of runner.Options.
type Option string

// The options that errors refer to.
const (
	Accel        Option = "Accel"
	Guest        Option = "Guest"
	AllowHome    Option = "AllowHome"
	CgroupParent Option = "CgroupParent"
	Runtime      Option = "Runtime"
	Strict       Option = "Strict"
	Workspace    Option = "Workspace"
)

// Error is an error that a change to one of the options could avoid.
type Error struct {
	error
	Options []Option
}

// Wrap marks an error. Its message stays the same.
func Wrap(err error, options ...Option) error { return &Error{err, options} }

// Unwrap returns the error that was marked.
func (e *Error) Unwrap() error { return e.error }
