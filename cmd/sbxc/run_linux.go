package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/runner"
)

// runFlags are the flags of run.
type runFlags struct {
	launchFlags
	report  string
	observe observeFlags
}

func init() { commands = append(commands, runCommand) }

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run POLICY -- COMMAND [ARG...]",
		Short: "Run a command in the sandbox that a policy or a bundle describes",
		Long: `Run a command in the sandbox that a policy or a bundle describes.

The exit status is the command's own, or 128 plus its signal. sbxc's own are 124
(timeout), 125 (refused or failed to start), 126 (program not permitted), 127 (not
found) and 137 (killed for a quota).`,
		Example:     "  sbxc run sandbox.sbx -- npm test\n  sbxc run --report outcome.json tools.sbx:summarise -- python3 -",
		Annotations: map[string]string{failureAnnotation: strconv.Itoa(runner.ExitRefused)},
		Args:        policyThenCommand,
		RunE:        func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1:]) },
	}
	f.register(cmd)
	cmd.Flags().StringVar(&f.report, "report", "", "write the outcome to `FILE` as JSON")
	f.observe.register(cmd)
	return cmd
}

func policyThenCommand(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
		return fmt.Errorf("name one policy, then -- and the command: sbxc %s sandbox.sbx -- make test", cmd.Name())
	}
	return nil
}

func (f *runFlags) run(cmd *cobra.Command, ref string, command []string) error {
	f.options.Args = command
	report, err := openReport(f.report)
	if err != nil {
		return f.audit.Refuse(ref, f.options, err)
	}
	if report != nil {
		defer report.Close()
		f.options.Protect = append(f.options.Protect, f.report)
	}
	result, err := f.launch(cmd, ref)
	if err != nil {
		printError(os.Stderr, err)
	}
	if result == nil {
		result = audit.NotStarted(err)
	}
	if err := writeReport(report, result); err != nil {
		return err
	}
	return exitStatus(result.Exit)
}

func (f *runFlags) launch(cmd *cobra.Command, ref string) (*runner.Result, error) {
	b, err := f.prepare(ref)
	if err == nil {
		err = f.observe.apply(b, &f.options)
	}
	if err != nil {
		return nil, f.audit.Refuse(ref, f.options, err)
	}
	result, err := f.audit.Run(cmd.Context(), b, f.options, f.observe.run)
	if result != nil {
		f.observe.conclude(result)
	}
	return result, err
}
