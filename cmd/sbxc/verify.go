package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/internal/source/ocibundle"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

func verifyCommand() *cobra.Command {
	var trust bundleref.Trust
	cmd := &cobra.Command{
		Use:   "verify BUNDLE --signers FILE",
		Short: "Check a bundle's signature or its digest",
		Long: "Verify exits with 1 when the bundle is altered, unsigned, signed by a key that the file does not allow,\n" +
			"or not the one that --digest and --require ask for. With --signers it prints the bundle's statement.",
		Example: "  echo \"release@example.com $(cat release.pub)\" > allowed_signers\n  sbxc verify agent.bundle --signers allowed_signers",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := refuseEmpty(cmd, "signers"); err != nil {
				return err
			}
			var source *policyref.Source
			if ocibundle.IsReference(args[0]) {
				source, err = policyref.LoadOrPull(cmd.Context(), args[0], nil)
			} else {
				source, err = policyref.LoadBundle(args[0], nil)
			}
			var verified bundleref.Verified
			if err == nil {
				verified, err = source.Verify(trust, true)
			}
			if err != nil {
				return distrust(cmd, err)
			}
			out, name := cmd.OutOrStdout(), plain.Line(args[0])
			if trust.Signers == "" {
				fmt.Fprintf(out, "%s has the digest %s\n", name, source.Bundle.Digest())
				return nil
			}
			fmt.Fprintf(out, "%s (%s) is signed by %s with %s\n", name, source.Bundle.Digest(), plain.Line(verified.Signer.Principals), verified.Signer.Fingerprint)
			if verified.Claims != nil {
				printClaims(out, verified.Claims)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&trust.Signers, "signers", "", "the keys to trust, in a `FILE` of ssh-keygen's allowed_signers format")
	cli.AddDigestFlag(cmd, &trust)
	cli.AddRequireFlag(cmd, &trust)
	cmd.MarkFlagsOneRequired("signers", "digest")
	return cmd
}

// distrust gives a bundle that fails a check the status of a finding.
func distrust(cmd *cobra.Command, err error) error {
	if errors.Is(err, bundle.ErrAltered) || errors.Is(err, signing.ErrUntrusted) {
		printError(cmd.ErrOrStderr(), err)
		return cli.ErrFinding
	}
	return err
}
