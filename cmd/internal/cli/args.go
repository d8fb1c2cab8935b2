package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// NeedArgs answers too few arguments with the command's usage.
func NeedArgs(least int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return fmt.Errorf("an argument is missing; write %s %s", cmd.Root().Name(), cmd.Use)
		}
		return nil
	}
}
