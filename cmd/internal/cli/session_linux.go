package cli

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/session/rpc"
	"github.com/sbxc/sbxc/runner"
)

func sessionCommand(addFlags LaunchFlags) *cobra.Command {
	var request launch.Request
	cmd := &cobra.Command{
		Use:   "session POLICY",
		Short: "Serve one sandbox to a program, as JSON-RPC on standard input and output",
		Long: `The Python and TypeScript packages start this command. Each port of network.listen gets a
free port of the host. The session ends when standard input does, or the parent process exits.

The exit status is 0, or 124 (timeout), 125 (refused or failed to start) or 137 (a quota).`,
		Example:     "  sbxc session sandbox.sbx --workspace ~/project",
		Annotations: map[string]string{FailureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args:        cobra.MatchAll(NeedArgs(1), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Ref = args[0]
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
			defer stop()
			// A client that is gone must cause a failed write, so that the session's end is recorded.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return ExitWith(rpc.ServeParent(ctx, request, os.Stdin, os.Stdout))
		},
	}
	addFlags(cmd, &request)
	return cmd
}
