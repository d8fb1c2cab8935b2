package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/session/control"
	"github.com/sbxc/sbxc/runner"
)

func startCommand(addFlags LaunchFlags) *cobra.Command {
	var request launch.Request
	var name string
	var freePorts, supervise bool
	cmd := &cobra.Command{
		Use:   "start POLICY",
		Short: "Start a session in the background, and print its name",
		Long: "A session is one sandbox in which sbxc exec runs any number of commands. It lasts until sbxc stop,\n" +
			"or until the policy's quota.timeout, whose default is a minute.",
		Example:     "  sbxc start sandbox.sbx --name dev\n  sbxc exec dev -- npm test\n  sbxc stop dev",
		Annotations: map[string]string{FailureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args:        cobra.MatchAll(NeedArgs(1), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !supervise {
				started, status, err := control.Detach(slices.Insert(os.Args[1:], slices.Index(os.Args[1:], cmd.Name())+1, "--supervise"))
				if started != "" {
					fmt.Fprintln(cmd.OutOrStdout(), started)
				}
				return ExitWith(status, err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
			defer stop()
			ports := runner.SamePorts
			if request.Ref = args[0]; freePorts {
				ports = runner.FreePorts
			}
			return control.Supervise(ctx, request, cmp.Or(name, audit.NewRunID()[:8]), ports)
		},
	}
	addFlags(cmd, &request)
	flags := cmd.Flags()
	flags.Func("name", "the session's `NAME` (default: a random one)", SetNonEmpty(&name, "the session"))
	flags.BoolVar(&freePorts, "free-ports", false, "publish each port of network.listen on a free port of the host, which sbxc ps shows")
	flags.BoolVar(&supervise, "supervise", false, "be the background process")
	flags.Lookup("supervise").Hidden = true
	return cmd
}
