package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/source/ocibundle"
)

// version is set by the linker in a packaged build.
var version = "devel"

func program() cli.Program { return cli.Program{Version: version, PrintDiagnostics: printDiagnostics} }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "sbxc",
		Short:             "Check, compile and enforce sandbox policies",
		Example:           "  sbxc init\n  sbxc lint sandbox.sbx\n  sbxc run sandbox.sbx -- make test",
		PersistentPreRunE: refuseReferences,
	}
	root.AddCommand(runningCommands()...)
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// refuseReferences gives a better error than that of a missing file, in the commands that do not ask a registry.
func refuseReferences(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args = args[:dash]
	}
	i := slices.IndexFunc(args, ocibundle.IsReference)
	if i < 0 || slices.Contains([]string{"push", "pull", "verify", "run", "start", "session", "mcp"}, cmd.Name()) {
		return nil
	}
	return fmt.Errorf("%s does not read from a registry; download the bundle with sbxc pull %s -o DIR", cmd.Name(), args[i])
}
