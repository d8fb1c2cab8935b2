package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/output/diffview"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what access a change of policy gains and loses",
		Long: "Compare two policies by what they allow, however they are written. Each is file.sbx,\n" +
			"file.sbx:NAME or a bundle directory. The status is 1 if anything is gained, or may be.",
		Example: "  sbxc diff old.sbx sandbox.sbx\n  sbxc diff --format markdown deployed-bundle/ sandbox.sbx",
		Args:    cobra.MatchAll(cli.NeedArgs(2), cobra.ExactArgs(2)),
	}
	vars := varFlag(cmd)
	formatName := cmd.Flags().String("format", string(diffview.Text), "output `FORMAT`: "+strings.Join(diffview.Formats(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(diffview.Formats(), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := diffview.ParseFormat(*formatName)
		if err != nil {
			return err
		}
		comparison, err := compare.Diff(cmd.ErrOrStderr(), args[0], args[1], vars)
		if err != nil {
			return err
		}
		if err := diffview.Write(cmd.OutOrStdout(), comparison, format); err != nil {
			return err
		}
		if comparison.Widens() {
			return cli.ErrFinding
		}
		return nil
	}
	return cmd
}
