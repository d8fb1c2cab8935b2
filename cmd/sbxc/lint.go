package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/lint"
)

func lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint PATH...",
		Short: "Show the worst that a workload can do, and what to fix",
		Long: "Prints the blast radius and the findings of the policies in files, directories and bundles.\n" +
			"Exits 1 if a finding that is not waived is at least as severe as --fail-on.",
		Example: "  sbxc lint sandbox.sbx\n  sbxc lint . --base origin/main --boundary company.sbx --format github\n" +
			"  sbxc lint policies/ --format html > report.html",
		Args: needArgs(1),
	}
	r := &report.Report{Version: version}
	var format report.Format
	vars, flags := varFlag(cmd), cmd.Flags()
	flags.TextVar(&format, "format", report.Text, "write the report as `FORMAT`: "+strings.Join(report.Formats(), ", "))
	flags.TextVar(&r.Threshold, "fail-on", lint.High, "fail on findings of this `SEVERITY` or higher: critical, high, medium, low, or none")
	flags.StringVar(&r.Base, "base", "", "fail on access that the policies did not allow in this `GITREF`")
	flags.StringVar(&r.Boundary, "boundary", "", "fail on access that this `POLICY` does not allow")
	// Registration fails only if the flag does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(report.Formats(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("fail-on",
		cobra.FixedCompletions([]string{"critical", "high", "medium", "low", "none"}, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset variable in a CI script must not silently disable a check.
		for _, name := range []string{"base", "boundary"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		request := gate.Request{Paths: args, Vars: vars, Base: r.Base, Boundary: r.Boundary, Warnings: cmd.ErrOrStderr()}
		if flags.Changed("fail-on") {
			request.FailOn = &r.Threshold
		}
		outcome, err := gate.Run(request)
		if err != nil {
			return err
		}
		if r.Dir, err = os.Getwd(); err != nil {
			return err
		}
		for _, result := range outcome.Results {
			r.Results = append(r.Results, result.Result)
		}
		r.Sources = outcome.Sources
		r.Terminal = report.TerminalOf(cmd.OutOrStdout())
		if err := r.Render(cmd.OutOrStdout(), format); err != nil || !r.Failed() {
			return err
		}
		return exitFinding
	}
	return cmd
}
