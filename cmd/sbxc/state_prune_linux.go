package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/internal/base/units"
	"github.com/sbxc/sbxc/internal/storage"
)

var stateFilterFlags = []string{"kind", "policy", "workspace", "tenant", "older-than", "larger-than"}

// addStateFilter adds the flags and the arguments that select items. It refuses an empty value, so
// that an unset shell variable cannot select everything.
func addStateFilter(cmd *cobra.Command, f *storage.Filter) {
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if f.IDs = append(f.IDs, ids...); slices.Contains(ids, "") {
			return errors.New("an id is empty; sbxc state ls shows the ids")
		}
		return nil
	}
	flags := cmd.Flags()
	flags.Func("kind", "items of these `KINDS`, such as state,undo", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if f.Kinds = append(f.Kinds, storage.Kind(name)); !slices.Contains(storage.Kinds, storage.Kind(name)) {
				return fmt.Errorf("the kinds are %s", strings.Trim(fmt.Sprint(storage.Kinds), "[]"))
			}
		}
		return nil
	})
	flags.Func("policy", "items of the policy with this `NAME`, or the state of the policies in this file", cli.SetNonEmpty(&f.Policy, "a policy"))
	flags.Func("workspace", "items of the workspace `DIR`", cli.SetNonEmpty(&f.Workspace, "a directory"))
	flags.Func("tenant", "items of the tenant with this `NAME`", cli.SetNonEmpty(&f.Tenant, "a tenant"))
	flags.Func("older-than", "items that have not been used for this `DURATION`, such as 30d", func(text string) (err error) {
		f.OlderThan, err = units.ParseDuration(text)
		return err
	})
	flags.Func("larger-than", "items of more than this `SIZE`, such as 500MB", func(text string) (err error) {
		f.LargerThan, err = units.ParseSize(text)
		return err
	})
}

func stateLsCommand() *cobra.Command {
	var filter storage.Filter
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Short:   "List all that sbxc keeps, with its owner, size and age",
		Example: "  sbxc state ls\n  sbxc state ls --tenant acme --larger-than 100MB --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := statedir.Find(os.Getenv)
			if err != nil {
				return err
			}
			items, err := storage.Dir(dir).List(filter)
			if err != nil {
				return err
			} else if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]any{"version": 1, "items": items})
			}
			return storage.Print(cmd.OutOrStdout(), items, "in "+plain.Line(dir))
		},
	}
	addStateFilter(cmd, &filter)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the path of each item")
	return cmd
}

func statePruneCommand() *cobra.Command {
	var pruning storage.Pruning
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "prune [ID...]",
		Short: "Remove state, undo data and the files that reviews left",
		Long: "Remove the items that match every filter. Without a filter or --all, remove only those that have expired.\n" +
			"Audit logs, and what a run or a session is using, are never removed.",
		Example: "  sbxc state prune --older-than 30d --dry-run\n  sbxc state prune --tenant acme",
		RunE: func(cmd *cobra.Command, ids []string) error {
			dir, err := statedir.Find(os.Getenv)
			if err != nil {
				return err
			}
			pruning.OnlyExpired = !all && len(ids) == 0 && !slices.ContainsFunc(stateFilterFlags, cmd.Flags().Changed)
			removed, inUse, err := storage.Dir(dir).Prune(pruning)
			if asJSON {
				outcome := map[string]any{"version": 1, "dry_run": pruning.DryRun, "removed": removed, "in_use": inUse}
				return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(outcome))
			}
			for _, item := range inUse {
				fmt.Fprintf(cmd.ErrOrStderr(), "sbxc: %s %s is in use, and stays\n", item.Kind, plain.Line(item.ID))
			}
			outcome := "removed"
			if pruning.DryRun {
				outcome = "would be removed"
			}
			if pruning.OnlyExpired {
				outcome += "; to remove what has not expired, add a filter such as --older-than 30d, or --all"
			}
			return errors.Join(err, storage.Print(cmd.OutOrStdout(), removed, outcome))
		},
	}
	addStateFilter(cmd, &pruning.Filter)
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "remove every item that is not in use")
	flags.BoolVar(&pruning.DryRun, "dry-run", false, "list what would be removed, and remove nothing")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with the path of each item")
	return cmd
}
