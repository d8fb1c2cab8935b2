package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/authoring/scaffold"
	"github.com/sbxc/sbxc/internal/base/plain"
)

func initCommand() *cobra.Command {
	var agent string
	command := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a sandbox.sbx for this project",
		Long: "Writes a commented policy for a Go, Node, Python, Rust or Java project, with the package\n" +
			"hosts from the toolchain's own settings. With --agent, it also runs a coding agent, which\n" +
			"reaches its model with a key that stays outside the sandbox. It never overwrites a file.",
		Example: "  sbxc init\n  sbxc run sandbox.sbx -- go test ./...\n\n  sbxc init --agent claude-code\n  sbxc run sandbox.sbx -- claude",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			written, err := scaffold.Write(cmd.Context(), append(args, ".")[0], agent)
			if err != nil {
				return err
			}
			for _, note := range written.Notes {
				fmt.Fprintln(cmd.ErrOrStderr(), "sbxc:", plain.Line(note))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "wrote %s; from its directory, try\n  sbxc lint %s\n  sbxc run %[2]s -- %s\n",
				plain.Line(written.Path), scaffold.FileName, written.Command)
			return nil
		},
	}
	command.Flags().StringVar(&agent, "agent", "", "also run the coding agent `NAME`: "+strings.Join(scaffold.Agents(), ", "))
	return command
}
