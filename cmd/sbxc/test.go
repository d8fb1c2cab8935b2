package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/claim"
)

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test PATH...",
		Short:   "Check the claims in test blocks",
		Long:    "Decides every claim of every test block in the files and folders. Exits 1 if one is false.",
		Example: "  sbxc test sandbox.sbx\n  sbxc test policies/ --var region=eu",
		Args:    needArgs(1),
	}
	vars := varFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := loadFiles(args, vars)
		if err != nil {
			return err
		}
		if !claim.Report(cmd.OutOrStdout(), claim.Check(files)) {
			return exitFinding
		}
		return nil
	}
	return cmd
}
