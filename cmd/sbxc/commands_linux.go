package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/runner"
)

// becomeInit does not return in a sandbox's init process.
func becomeInit() { runner.Init() }

// sandboxCommands are those that need the Linux kernel.
func sandboxCommands() []*cobra.Command {
	return []*cobra.Command{
		runCommand(),
	}
}
