package main

import (
	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/storage"
)

func init() { commands = append(commands, stateCommand) }

func stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "state",
		Short:   "Show and clear what sbxc keeps between runs",
		Long:    "The directories behind paths.state are private to a policy's file and name, a workspace and a tenant.",
		Example: "  sbxc state ls\n  sbxc state prune --older-than 30d\n  sbxc state assign 8be5997d sandbox.sbx --tenant acme",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(stateLsCommand(), statePruneCommand(), stateListCommand(), stateAssignCommand())
	return cmd
}

func stateListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the state directories, and whose they are",
		Example: "  sbxc state list --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return storage.ListState(cmd.OutOrStdout(), asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the path of each directory")
	return cmd
}

func stateAssignCommand() *cobra.Command {
	var r storage.Runs
	cmd := &cobra.Command{
		Use:   "assign ID POLICY",
		Short: "Give a state directory to a policy, a workspace and a tenant",
		Long: "Give a state directory to the runs of POLICY in a workspace and for a tenant, as after moving or renaming\n" +
			"the policy. ID is from sbxc state list, or the start of one. Any state that those runs had is kept under a new id.",
		Example: "  sbxc state assign 8be5997d sandbox.sbx --tenant acme",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Ref = args[1]
			return storage.AssignState(cmd.OutOrStdout(), args[0], r)
		},
	}
	r.Vars = varFlag(cmd)
	cmd.Flags().StringVar(&r.Workspace, "workspace", "", "the `DIR` that ./ means in those runs (default: the current directory)")
	cmd.Flags().StringVar(&r.Tenant, "tenant", "", "the `NAME` of their tenant")
	return cmd
}
