package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/authoring/autofix"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/lint"
)

func lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint PATH...",
		Short: "Show the worst that a workload can do, and what to fix",
		Long: "Prints the blast radius and the findings of the policies in files, directories and bundles.\n" +
			"For several policies, a table with the worst reach of each replaces the blast radius.\n" +
			"Exits 1 if a finding that is not waived is at least as severe as --fail-on.",
		Example: "  sbxc lint sandbox.sbx\n  sbxc lint sandbox.sbx --fix\n  sbxc lint . --base origin/main --boundary company.sbx --format github\n" +
			"  sbxc lint policies/ --format html > report.html",
		Args: cli.NeedArgs(1),
	}
	r := &report.Report{Version: version}
	var request gate.Request
	var format report.Format
	var failOn lint.Severity
	vars, flags := varFlag(cmd), cmd.Flags()
	flags.TextVar(&format, "format", report.Text, "write the report as `FORMAT`: "+strings.Join(report.Formats(), ", "))
	flags.TextVar(&failOn, "fail-on", lint.High, "fail on findings of this `SEVERITY` or higher: critical, high, medium, low, or none")
	flags.StringVar(&request.Base, "base", "", "fail on access that the policies did not allow in this `GITREF`")
	flags.StringVar(&request.Boundary, "boundary", "", "fail on access that this `POLICY` does not allow")
	flags.StringVar(&request.Config, "config", "", "read the configuration from this `FILE`, instead of the nearest .sbxc.hcl")
	flags.BoolVar(&r.All, "all", false, "in text, unfold long lists, and show the blast radius of each of several policies")
	flags.BoolVar(&r.Quiet, "quiet", false, "in text, print only the findings")
	fix := flags.Bool("fix", false, "first apply the fixes that only narrow a policy")
	// Registration fails only if the flag does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(report.Formats(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("fail-on",
		cobra.FixedCompletions([]string{"critical", "high", "medium", "low", "none"}, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := refuseEmpty(cmd, "base", "boundary", "config"); err != nil {
			return err
		}
		request.Paths, request.Vars, request.VarFiles, request.Warnings = args, vars.Texts, vars.Files, cmd.ErrOrStderr()
		if flags.Changed("fail-on") {
			request.FailOn = &failOn
		}
		if *fix {
			if err := autofix.Files(request, cmd.ErrOrStderr()); err != nil {
				return err
			}
		}
		if r.Outcome, err = gate.Run(request); err != nil {
			return err
		}
		if r.Dir, err = os.Getwd(); err != nil {
			return err
		}
		printLoadErrors(cmd, r.Errors)
		r.Terminal = report.TerminalOf(cmd.OutOrStdout())
		switch err := r.Render(cmd.OutOrStdout(), format); {
		case err != nil:
			return err
		case len(r.Errors) > 0:
			return cli.ErrFailed
		case r.Failed():
			return cli.ErrFinding
		}
		return nil
	}
	return cmd
}

// refuseEmpty rejects an empty value for the flags, so that an unset variable in a CI script does not
// silently disable a check.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func printLoadErrors(cmd *cobra.Command, problems []gate.LoadError) {
	for _, problem := range problems {
		if problem.Err != nil {
			printError(cmd.ErrOrStderr(), problem.Err)
		}
	}
}
