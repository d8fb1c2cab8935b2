package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/policy"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain POLICY ACCESS",
		Short: "Say whether a policy allows an access, and why",
		Long: "Prints the decision, its rule and line, and the layers that enforce it. For a denial it\n" +
			"prints the smallest edit that would allow it. Exits 0 for allow, and 1 for deny or ask.",
		Example: "  sbxc explain sandbox.sbx 'read ~/.ssh/id_ed25519'\n" +
			"  sbxc explain tools.sbx:summarise POST https://api.example.com/v1/messages",
		Args: cli.NeedArgs(2),
	}
	vars := varFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		access, err := policy.ParseAccess(strings.Join(args[1:], " "))
		if err != nil {
			return err
		}
		loaded, err := policyref.Load(args[0], vars)
		if err != nil {
			return err
		}
		decider, err := loaded.Decider()
		if err != nil {
			return err
		}
		if suggest.Explain(cmd.OutOrStdout(), decider, access) != policy.Allow {
			return cli.ErrFinding
		}
		return nil
	}
	return cmd
}
