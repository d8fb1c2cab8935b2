package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/session/control"
	"github.com/sbxc/sbxc/runner"
)

func execCommand() *cobra.Command {
	command := runner.Command{Env: map[string]string{}}
	var labels audit.Labels
	cmd := &cobra.Command{
		Use:   "exec NAME -- COMMAND [ARG...]",
		Short: "Run a command in a session",
		Long: "Run a command in a session that sbxc start began. The exit status is as for sbxc run.\n" +
			"What the command leaves in the background keeps running, unless it timed out or sbxc exec was killed.",
		Example:     "  sbxc exec dev -- npm test\n  sbxc exec dev --timeout 30s --cwd web --env CI=1 -- npm run build",
		Annotations: map[string]string{FailureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return fmt.Errorf("name one session, then -- and the command: %s dev -- make test", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			command.Args = args[1:]
			return ExitWith(launch.RunRemote(cmd.Context(), command, func(ctx context.Context, c runner.Command) (launch.Remote, error) {
				return control.Exec(ctx, args[0], c, labels)
			}))
		},
	}
	flags := cmd.Flags()
	flags.Func("timeout", "end the command and all that it started after `DURATION`, such as 30s", func(text string) (err error) {
		if command.Timeout, err = time.ParseDuration(text); err != nil || command.Timeout <= 0 {
			return errors.New("write a positive number and a unit, as in 30s or 5m")
		}
		return nil
	})
	flags.StringVar(&command.Dir, "cwd", "", "start in `DIR`; a relative one starts at the workspace (default: the workspace)")
	flags.Func("env", "give the command the variable `NAME=VALUE` (repeatable)", func(pair string) error {
		name, value, ok := strings.Cut(pair, "=")
		if command.Env[name] = value; !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		return nil
	})
	flags.Func("label", "add `KEY=VALUE` to the command's audit records (repeatable)", labels.Add)
	return cmd
}
