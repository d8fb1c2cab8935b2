package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
)

func fmtCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fmt [--check] PATH...",
		Short:   "Rewrite policies in the canonical layout",
		Long:    "Rewrites files and directories of policies, keeping comments, and prints the name of each that changes.",
		Example: "  sbxc fmt sandbox.sbx\n  sbxc fmt --check .",
		Args:    cli.NeedArgs(1),
	}
	check := cmd.Flags().Bool("check", false, "change nothing, and exit 1 if a file would change")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, err := sbxfile.Find(args)
		if err != nil {
			return err
		}
		changed, err := sbxfile.Format(paths, !*check)
		for _, path := range changed {
			fmt.Fprintln(cmd.OutOrStdout(), plain.Line(path))
		}
		if err == nil && *check && len(changed) > 0 {
			return cli.ErrFinding
		}
		return err
	}
	return cmd
}
