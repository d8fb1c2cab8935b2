package lang

import (
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// Diagnostic is one error in a source file. Its text is not escaped for display.
type Diagnostic struct {
	policy.Position
	// Path is the file's path from the caller's working directory.
	Path    string
	Message string
	// Source is the line that the position is on.
	Source string
}

// Error returns PATH:LINE:COLUMN: MESSAGE.
func (d Diagnostic) Error() string {
	if d.Line == 0 {
		return d.Path + ": " + d.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", d.Path, d.Line, d.Column, d.Message)
}

// Diagnostics lists the errors of a file in source order.
type Diagnostics []Diagnostic

// Error returns one line for each diagnostic.
func (ds Diagnostics) Error() string {
	lines := make([]string, len(ds))
	for i, d := range ds {
		lines[i] = d.Error()
	}
	return strings.Join(lines, "\n")
}

// err returns the errors of the load as [Diagnostics], or nil if there are none.
func (l *loader) err() error { return hcleval.Err[Diagnostics](l.Evaluator, l.file.Path) }
