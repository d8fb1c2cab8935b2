package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	_ "github.com/sbxc/sbxc/cmd/internal/early" // for its initialiser
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/launch/frontend"
	"github.com/sbxc/sbxc/runner"
)

// becomeInit does not return in a sandbox's init process.
func becomeInit() { runner.Init() }

func runningCommands() []*cobra.Command { return cli.Commands(addLaunchFlags) }

// addLaunchFlags adds the flags of run, start, session, mcp and serve.
func addLaunchFlags(cmd *cobra.Command, r *launch.Request) {
	r.Compiler, r.Audit.Release = frontend.Compiler{Vars: varFlag(cmd)}, version
	cli.AddCommonFlags(cmd, r)
	cli.AddSandboxFlags(cmd, r)
	cmd.Flags().Func("boundary", "run only a policy that allows nothing beyond this `POLICY`", cli.SetNonEmpty(&r.Boundary, "a file"))
}
