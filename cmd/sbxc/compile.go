package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

func compileCommand() *cobra.Command {
	var dir string
	var exporting exportFlags
	cmd := &cobra.Command{
		Use:   "compile POLICY -o DIR [--target NAME [-- COMMAND...]]",
		Short: "Compile a policy to a bundle, or export it to another runtime",
		Long: "Compile writes the seccomp filters, the nftables ruleset, the cgroup settings and the manifest\n" +
			"into DIR, which it replaces atomically. DIR may be missing, empty or an older bundle.\n\n" +
			"With --target it writes another runtime's configuration instead. It lists each gap, where\n" +
			"the export allows what the policy denies, and writes nothing unless you accept them.",
		Example: "  sbxc compile sandbox.sbx -o agent.bundle\n  sbxc compile tools.sbx:fetch -o fetch.bundle --var region=eu\n" +
			"  sbxc compile sandbox.sbx -o deploy --target systemd --workspace /srv/app --home /var/lib/app\n" +
			"  sbxc compile sandbox.sbx -o deploy --target kubernetes --image agent:1 --accept-gaps -- make test",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash > 0 && exporting.target != "" {
				args = args[:dash]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	vars := varFlag(cmd)
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write the bundle, or the export, to `DIR`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	exporting.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := exporting.check(cmd); err != nil {
			return err
		}
		source, err := policyref.Load(args[0], vars)
		if err != nil {
			return err
		}
		if exporting.target != "" {
			return exporting.run(cmd, source.Policy, dir, args[1:])
		}
		b, err := compile.Compile(source.Policy)
		if err != nil {
			return err
		}
		if err := b.Write(dir); err != nil {
			return err
		}
		// Where sbxc can keep no state, as in many CI jobs, there is none to share.
		_ = source.ShareStateWith(dir)
		fmt.Fprintf(cmd.OutOrStdout(), "compiled %q to %s (%s)\n", source.Policy.Name, plain.Line(dir), b.Digest())
		return nil
	}
	return cmd
}
