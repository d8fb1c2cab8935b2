package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/check/doctor"
	"github.com/sbxc/sbxc/runner"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	var options runner.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show which layers this machine has, and the fix for each that it lacks",
		Long: `Show which layers this machine has, and the fix for each that it lacks.

It starts a few sandboxes as the current user. The exit status is 1 if a layer that
confines is MISSING. A layer that is limited or absent leaves it at 0.`,
		Example:     "  sbxc doctor",
		Annotations: map[string]string{cli.FailureAnnotation: "1"},
		Args:        cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings, err := doctor.Examine(cmd.Context(), options)
			if findings.Print(cmd.OutOrStdout()); err == nil && !findings.Healthy() {
				return cli.ErrFinding
			}
			return err
		},
	}
	cmd.Flags().StringVar(&options.CgroupParent, "cgroup-parent", "", "try cgroups beneath `DIR`")
	cli.AddMicroVMFlags(cmd, &options)
	return cmd
}
