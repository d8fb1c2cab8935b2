package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/lsp"
)

func lspCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lsp",
		Short: "Serve an editor with errors, findings, completion and fixes",
		Long: "Speaks the Language Server Protocol on standard input and output. An editor starts it for .sbx files,\n" +
			"and shows what sbxc lint would report for each as you type.",
		Example: "  sbxc lsp\n  sbxc lsp --boundary company.sbx",
		Args:    cobra.NoArgs,
	}
	c := lsp.Config{Version: version}
	vars, flags := varFlag(cmd), cmd.Flags()
	flags.StringVar(&c.Lint.Boundary, "boundary", "", "report access that this `POLICY` does not allow")
	flags.StringVar(&c.Lint.Config, "config", "", "read the configuration from this `FILE`, instead of the .sbxc.hcl nearest to each policy")
	flags.Bool("stdio", true, "has no effect; some editors always pass it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c.Lint.Vars, c.Lint.VarFiles = vars.Texts, vars.Files
		err := lsp.Serve(cmd.Context(), c, struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.Stdout})
		if errors.Is(err, lsp.ErrNoShutdown) {
			return cli.ErrFinding
		}
		return err
	}
	return cmd
}
