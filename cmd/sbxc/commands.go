package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// Writing a policy.

		// Checking it.

		// Comparing two.

		// Bundles.
		inspectCommand(),
		signCommand(),
		verifyCommand(),

		// Running.

		// Operating.
	}
}
