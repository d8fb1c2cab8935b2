package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// version is set by the linker in a packaged build.
var version = "devel"

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "sbxc",
		Short:         "Check, compile and enforce sandbox policies",
		Example:       "  sbxc init\n  sbxc lint sandbox.sbx\n  sbxc run sandbox.sbx -- make test",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// execute runs one command line and returns the exit status.
func execute(args []string) int {
	root := newRoot()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	var status exitStatus
	if errors.As(err, &status) {
		return int(status)
	}
	printError(os.Stderr, err)
	return failureStatus(cmd)
}
