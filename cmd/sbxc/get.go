package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/module"
)

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [--update] [PATH...]",
		Short: "Copy parents from other repositories, and lock them",
		Long: "Copies each git:: parent of the policies into .sbx/modules, and records its commit and digest in sbxc.lock.\n" +
			"Restores a copy that is missing or changed, and removes those that no policy of the repository uses.\n" +
			"The default PATH is the current directory.",
		Example: "  sbxc get\n  sbxc get --update policies/agent.sbx",
	}
	update := cmd.Flags().Bool("update", false, "move each module to the commit that its ref names now")
	vars := varFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"."}
		}
		load, err := vars.Options()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		lines, err := module.Get(ctx, args, module.Options{Load: load, Update: *update})
		for _, line := range lines {
			fmt.Fprintln(cmd.OutOrStdout(), plain.Line(line))
		}
		return err
	}
	return cmd
}
