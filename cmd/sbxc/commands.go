package main

import "github.com/spf13/cobra"

// commands holds the maker of each command. A command that needs the Linux kernel
// adds its own from a file that only Linux builds.
var commands = []func() *cobra.Command{
	initCommand, importCommand, lspCommand, fmtCommand, getCommand, lintCommand, inventoryCommand, explainCommand, testCommand, diffCommand,
	compileCommand, inspectCommand, signCommand, verifyCommand, pushCommand, pullCommand,
}
