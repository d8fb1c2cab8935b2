package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// needArgs answers too few arguments with the command's usage.
func needArgs(least int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return fmt.Errorf("an argument is missing; write sbxc %s", cmd.Use)
		}
		return nil
	}
}
