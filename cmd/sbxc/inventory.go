package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/policy"
)

func inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory PATH...",
		Short: "List what many policies grant, or which of them allow an access",
		Long: "Prints every grant of the policies in files, directories and bundles, each with its file and rule.\n" +
			"With --access it prints the policies that allow that access, with or without approval.",
		Example: "  sbxc inventory policies/ --access 'connect api.example.com:443'\n  sbxc inventory . --format csv > grants.csv",
		Args:    cli.NeedArgs(1),
	}
	vars, flags, formats := varFlag(cmd), cmd.Flags(), report.InventoryFormats()
	access := flags.String("access", "", "list only the policies that allow this `ACCESS`, such as 'read ~/.ssh/id_ed25519'")
	format := flags.String("format", string(report.Text), "write the list as `FORMAT`: "+strings.Join(formats, ", "))
	configFile := flags.String("config", "", "take the environments from this `FILE`, instead of the nearest .sbxc.hcl")
	// Registration fails only if the flag does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "access", "config"); err != nil {
			return err
		}
		name := strings.ToLower(*format)
		if !slices.Contains(formats, name) {
			return fmt.Errorf("%q is not a format of inventory; write one of %s", *format, strings.Join(formats, ", "))
		}
		list := &report.Inventory{}
		if *access != "" {
			parsed, err := policy.ParseAccess(*access)
			if err != nil {
				return err
			}
			list.Access = &parsed
		}
		policies, problems, err := gate.List(gate.Request{Paths: args, Vars: vars.Texts, VarFiles: vars.Files, Config: *configFile, Warnings: cmd.ErrOrStderr()})
		if err != nil {
			return err
		}
		for _, p := range policies {
			list.Add(p.Subject, p.Environments...)
		}
		list.Errors = problems
		printLoadErrors(cmd, list.Errors)
		if err := list.Render(cmd.OutOrStdout(), report.Format(name)); err != nil || len(list.Errors) == 0 {
			return err
		}
		return cli.ErrFailed
	}
	return cmd
}
