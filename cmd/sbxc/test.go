package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/check/claim"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test [--live] PATH...",
		Short: "Check the claims in test blocks",
		Long: `Decides every claim of every test block in the files and directories. Exits 1 if one is false.

With --live, each claim and a sample of the blast radius are also tried in a real sandbox,
with mock files and servers. Exits 1 if the sandbox disagrees with the policy.`,
		Example: "  sbxc test sandbox.sbx\n  sbxc test --live policies/ --var region=eu",
		Args:    cli.NeedArgs(1),
	}
	vars := varFlag(cmd)
	live := cmd.Flags().Bool("live", false, "also replay the claims and the blast radius in a real sandbox")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := policyref.LoadFiles(args, vars)
		if err != nil {
			return err
		}
		passed, agreed := claim.Report(cmd.OutOrStdout(), claim.Check(files)), true
		if *live {
			if agreed, err = replay(cmd.Context(), cmd.OutOrStdout(), files); err != nil {
				return err
			}
		}
		if !passed || !agreed {
			return cli.ErrFinding
		}
		return nil
	}
	return cmd
}
