package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/mcp"
)

func init() { commands = append(commands, mcpCommand) }

func mcpCommand() *cobra.Command {
	var f launchFlags
	var asking observeFlags
	cmd := &cobra.Command{
		Use:   "mcp POLICY",
		Short: "Serve a sandbox to an agent, as an MCP server on standard input and output",
		Long: "The tool run starts a command in a new sandbox, and explain says what the policy allows.\n" +
			"The policy is read once, when the server starts. Every call of run is in the audit log.",
		Example: "  sbxc mcp sandbox.sbx --workspace ~/project",
		Args:    cobra.MatchAll(needArgs(1), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := f.prepare(args[0])
			if err != nil {
				return f.audit.Refuse(args[0], f.options, err)
			}
			layout := layoutHere(f.options.Workspace)
			if info, err := os.Stat(layout.Workspace); err != nil || !info.IsDir() {
				return errors.New("the workspace " + layout.Workspace + " is not a directory")
			}
			// On any of these the runs are stopped and recorded before the server ends.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			// A client that is gone is then a failed write, which does the same.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			server := mcp.Server{Bundle: b, Options: f.options, Layout: layout, Audit: f.audit.Config, Approver: asking.approver, Version: version}
			return server.Serve(ctx, os.Stdin, os.Stdout)
		},
	}
	f.register(cmd)
	asking.registerApprover(cmd)
	return cmd
}
