package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/plain"
)

func compileCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "compile POLICY -o DIR",
		Short: "Compile a policy to a bundle",
		Long: "Compile writes the seccomp filters, the nftables ruleset, the cgroup settings and the manifest\n" +
			"into DIR, in one step. DIR may be missing, empty or an older bundle.",
		Example: "  sbxc compile sandbox.sbx -o agent.bundle\n  sbxc compile tools.sbx:fetch -o fetch.bundle --var region=eu",
		Args:    cobra.ExactArgs(1),
	}
	vars := varFlag(cmd)
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write the bundle to `DIR`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := loadPolicy(args[0], vars)
		if err != nil {
			return err
		}
		b, err := compile.Compile(source.Policy)
		if err != nil {
			return err
		}
		if err := b.Write(dir); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "compiled %q to %s (%s)\n", source.Policy.Name, plain.Line(dir), b.Digest())
		return nil
	}
	return cmd
}
