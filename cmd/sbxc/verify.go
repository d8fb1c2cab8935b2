package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/plain"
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
			b, err := bundle.Read(args[0])
			if err == nil {
				signer, err = verifyBundle(args[0], b, signersFile)
			}
			if errors.Is(err, bundle.ErrAltered) || errors.Is(err, signing.ErrUntrusted) {
				printError(cmd.ErrOrStderr(), err)
				return exitFinding
			} else if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s (%s) is signed by %s with %s\n",
				plain.Line(args[0]), b.Digest(), plain.Line(signer.Principals), signer.Fingerprint)
			return nil
		},
	}
	cmd.Flags().StringVar(&signersFile, "signers", "", "the keys to trust, in a `FILE` of ssh-keygen's allowed_signers format")
	cobra.CheckErr(cmd.MarkFlagRequired("signers"))
	return cmd
}

// verifyBundle checks that one of the file's signers signed the bytes that b was read from.
func verifyBundle(dir string, b *bundle.Bundle, signersFile string) (signing.Identity, error) {
	signers, err := signing.ReadSigners(signersFile)
	if err != nil {
		return signing.Identity{}, err
	}
	signer, err := signing.Verify(b, signers)
	if err != nil {
		return signer, fmt.Errorf("%s: %w", dir, err)
	}
	return signer, nil
}
