package cli

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/launch"
)

// LaunchFlags adds a program's flags for a launch to a command, and sets the request's compiler and release.
type LaunchFlags func(*cobra.Command, *launch.Request)

// Commands returns the commands that both programs have.
func Commands(addFlags LaunchFlags) []*cobra.Command {
	return []*cobra.Command{
		runCommand(addFlags), startCommand(addFlags), sessionCommand(addFlags),
		execCommand(), psCommand(), stopCommand(), changesCommand(), undoCommand(),
	}
}
