package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/policyref"
)

func verifyCommand() *cobra.Command {
	var signersFile string
	cmd := &cobra.Command{
		Use:     "verify BUNDLE --signers FILE",
		Short:   "Check that an allowed signer signed a bundle",
		Long:    "Verify exits with 1 when the bundle is altered, unsigned, or signed by a key that the file does not allow.",
		Example: "  echo \"release@example.com $(cat release.pub)\" > allowed_signers\n  sbxc verify agent.bundle --signers allowed_signers",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var signer signing.Identity
			source, err := policyref.LoadBundle(args[0], nil)
			if err == nil {
				signer, err = source.Verify(signersFile)
			}
			if errors.Is(err, bundle.ErrAltered) || errors.Is(err, signing.ErrUntrusted) {
				printError(cmd.ErrOrStderr(), err)
				return exitFinding
			} else if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s (%s) is signed by %s with %s\n",
				plain.Line(args[0]), source.Bundle.Digest(), plain.Line(signer.Principals), signer.Fingerprint)
			return nil
		},
	}
	cmd.Flags().StringVar(&signersFile, "signers", "", "the keys to trust, in a `FILE` of ssh-keygen's allowed_signers format")
	cobra.CheckErr(cmd.MarkFlagRequired("signers"))
	return cmd
}
