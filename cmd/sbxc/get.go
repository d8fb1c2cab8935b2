package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/source/module"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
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
	configPath := cmd.Flags().String("config", "", "take the environments from `FILE`, not from the nearest "+config.FileName)
	vars := varFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"."}
		}
		load, err := vars.Options()
		if err != nil {
			return err
		}
		options := module.Options{Load: load, Update: *update}
		if options.Environments, err = environmentValues(*configPath); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		lines, err := module.Get(ctx, args, options)
		for _, line := range lines {
			fmt.Fprintln(cmd.OutOrStdout(), plain.Line(line))
		}
		return err
	}
	return cmd
}

// environmentValues returns the values under which lint loads each policy.
func environmentValues(path string) (all []lang.Values, err error) {
	var settings *config.Config
	if path == "" {
		settings, err = config.Find(sbxfile.ReadSettings, ".")
	} else {
		settings, err = config.Load(sbxfile.ReadSettings, path)
	}
	if err != nil {
		return nil, err
	}
	for _, environment := range settings.Environments {
		all = append(all, environment.Vars)
	}
	return all, nil
}
