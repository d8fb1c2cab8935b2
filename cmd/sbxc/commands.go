package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// Writing a policy.
		initCommand(),
		fmtCommand(),

		// Checking it.
		lintCommand(),
		explainCommand(),
		testCommand(),

		// Comparing two.
		diffCommand(),

		// Bundles.
		compileCommand(),
		inspectCommand(),
		signCommand(),
		verifyCommand(),

		// Operating.
	}
}
