// Package cli holds what sbxc and sbxc-run share: the commands that run bundles, their flags, and the
// handling of errors and exit statuses.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// Program holds what differs between the two programs.
type Program struct {
	Version string
	// PrintDiagnostics prints an error in a form of its own, and reports whether it did. It may be nil.
	PrintDiagnostics func(io.Writer, error) bool
}

// Execute runs the process's command line, and returns the exit status.
func (p Program) Execute(root *cobra.Command) int {
	root.Version, root.SilenceUsage, root.SilenceErrors = p.Version, true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(os.Args[1:])
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	ended, ok := errors.AsType[exit](err)
	if !ok {
		ended = exit{failureStatus(cmd), err}
	}
	if ended.err != nil {
		p.PrintError(os.Stderr, ended.err)
	}
	return ended.status
}
