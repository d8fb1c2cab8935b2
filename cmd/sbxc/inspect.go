package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/output/inspect"
)

func inspectCommand() *cobra.Command {
	var arch string
	cmd := &cobra.Command{
		Use:     "inspect BUNDLE",
		Short:   "Show a bundle's artifacts, with the seccomp filter disassembled",
		Example: "  sbxc inspect agent.bundle\n  sbxc inspect agent.bundle --arch arm64",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := bundle.Read(args[0])
			if err != nil {
				return err
			}
			if err := inspect.Write(cmd.OutOrStdout(), b, bundle.Arch(arch)); err != nil {
				return err
			}
			compare.WarnOfDrift(cmd.ErrOrStderr(), args[0], b)
			return nil
		},
	}
	cmd.Flags().StringVar(&arch, "arch", runtime.GOARCH, "show the filter for this `ARCH`: amd64 or arm64")
	return cmd
}
