package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/mcp"
)

func init() { commands = append(commands, mcpCommand) }

func mcpCommand() *cobra.Command {
	var request launch.Request
	var session bool
	cmd := &cobra.Command{
		Use:   "mcp POLICY",
		Short: "Serve a sandbox to an agent, as an MCP server on standard input and output",
		Long: "The tool run starts a command in a new sandbox, and explain says what the policy allows.\n" +
			"The policy is read once, when the server starts. Every call of run is in the audit log.\n" +
			"With --session all commands share one sandbox, and there are tools to read, write and list its files.",
		Example: "  sbxc mcp sandbox.sbx --workspace ~/project\n  sbxc mcp sandbox.sbx --session",
		Args:    cobra.MatchAll(cli.NeedArgs(1), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Ref = args[0]
			server, err := mcp.NewServer(request, version)
			if err != nil {
				return err
			}
			// On any of these the runs are stopped and recorded before the server ends.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
			defer stop()
			// With SIGPIPE caught, a client that is gone causes a failed write, which does the same.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			if session {
				return server.ServeSession(ctx, os.Stdin, os.Stdout)
			}
			return server.Serve(ctx, os.Stdin, os.Stdout)
		},
	}
	addLaunchFlags(cmd, &request)
	cmd.Flags().BoolVar(&session, "session", false, "keep one sandbox for the life of the server, and add tools for its files")
	return cmd
}
