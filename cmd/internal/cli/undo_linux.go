package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch/history"
)

const workspaceUsage = "the `DIR` whose last run is meant (default: the current directory)"

func changesCommand() *cobra.Command {
	var format history.Format
	var workspace string
	var list bool
	cmd := &cobra.Command{
		Use:   "changes [RUN]",
		Short: "List what a run changed",
		Long: "List what a run changed, if its policy has an undo block. RUN is a run's id, or the start of one, and\n" +
			"defaults to the last run that changed this workspace.",
		Example: "  sbxc changes --diff\n  sbxc changes --list\n  sbxc changes 3fa9c2d1 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case format.Diff && format.JSON:
				return errors.New("--diff prints text, and --json a list; choose one")
			case list && (format.Diff || len(args) > 0):
				return errors.New("--list shows every run, so it takes neither a run nor --diff")
			}
			h, err := history.Open(workspace, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err != nil {
				return err
			} else if list {
				return h.List(format.JSON)
			}
			format.Colour = plain.ShowsColour(cmd.OutOrStdout())
			return h.Changes(append(args, "")[0], format)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&format.Diff, "diff", false, "also show the changes as a diff")
	flags.BoolVar(&format.JSON, "json", false, "print JSON")
	flags.BoolVar(&list, "list", false, "list the runs that changed this workspace")
	flags.StringVar(&workspace, "workspace", "", workspaceUsage)
	return cmd
}

func undoCommand() *cobra.Command {
	var workspace string
	var force bool
	cmd := &cobra.Command{
		Use:   "undo [RUN] [PATH...]",
		Short: "Restore what a run changed",
		Long: "Restore the content, modes, links and names that a run changed, if its policy has an undo block. RUN\n" +
			"defaults to the last run that changed this workspace. With paths, only those are restored. A file that has\n" +
			"changed since the run is skipped and named, and the exit status is then 1.",
		Example: "  sbxc undo\n  sbxc undo src/main.go\n  sbxc undo 3fa9c2d1 --force",
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := history.Open(workspace, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			complete, err := h.Undo(args, force)
			if err == nil && !complete {
				return ErrFinding
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "also overwrite and delete the files that have changed since the run")
	cmd.Flags().StringVar(&workspace, "workspace", "", workspaceUsage)
	return cmd
}
