package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/runner"
)

func runCommand(addFlags LaunchFlags) *cobra.Command {
	var request launch.Request
	var job launch.Job
	cmd := &cobra.Command{
		Use:   "run POLICY -- COMMAND [ARG...]",
		Short: "Run a command in the sandbox that a policy or a bundle describes",
		Long: `Run a command in the sandbox that a policy or a bundle describes.

The exit status is the command's own, or 128 plus its signal. sbxc's own are 124
(timeout), 125 (refused or failed to start), 126 (program not permitted), 127 (not
found) and 137 (killed for a quota).`,
		Example:     "  sbxc run sandbox.sbx -- npm test\n  sbxc run --report outcome.json tools.sbx:summarise -- python3 -",
		Annotations: map[string]string{FailureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args:        policyThenCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			postponeCollection()
			request.Ref, request.Options.Args = args[0], args[1:]
			return ExitWith(launch.RunJob(cmd.Context(), request, job))
		},
	}
	addFlags(cmd, &request)
	flags := cmd.Flags()
	flags.StringVar(&job.Report, "report", "", "write the outcome to `FILE` as JSON")
	flags.BoolVar(&job.Trace, "trace", false, "also report refused files and system calls, each with the edit that would allow it")
	flags.BoolVar(&job.DryRun, "dry-run", false, "list the writes and throw them away, and refuse requests that change things")
	flags.BoolVar(&job.Review, "review", false, "show the writes as a diff, and apply them if they are approved")
	return cmd
}

func policyThenCommand(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
		firstExample, _, _ := strings.Cut(cmd.Example, "\n")
		return fmt.Errorf("name one policy, then -- and the command: %s", strings.TrimSpace(firstExample))
	}
	return nil
}
