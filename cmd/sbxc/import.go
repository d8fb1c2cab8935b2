package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/internal/authoring/importer"
	"github.com/sbxc/sbxc/internal/base/plain"
)

func importCommand() *cobra.Command {
	var request importer.Request
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Print a policy from another sandbox's settings",
		Long: "Reads Claude Code's or sandbox-runtime's settings, a Docker seccomp profile, a Compose file or a systemd unit,\n" +
			"and prints a policy that grants no more than they do. Its comments list what it could not express.",
		Example: "  sbxc import .claude/settings.json > sandbox.sbx\n  sbxc import compose.yaml --service web\n  systemctl cat app | sbxc import - --name app",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Path = args[0]
			result, err := importer.Import(request)
			if err != nil {
				return err
			}
			// On a terminal the comments already show these.
			if !term.IsTerminal(int(os.Stdout.Fd())) {
				for _, note := range result.Unenforced {
					fmt.Fprintln(cmd.ErrOrStderr(), "sbxc: warning: not enforced:", plain.Line(note))
				}
				for _, note := range result.Omitted {
					fmt.Fprintln(cmd.ErrOrStderr(), "sbxc: not granted:", plain.Line(note))
				}
			}
			_, err = cmd.OutOrStdout().Write(result.Text)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Format, "from", "", "the file's `FORMAT`: "+strings.Join(importer.Formats(), ", ")+" (default: found from the file)")
	flags.StringVar(&request.Service, "service", "", "the `NAME` of the service, in a Compose file that has several")
	flags.StringVar(&request.Name, "name", "", "the policy's `NAME`")
	return cmd
}
