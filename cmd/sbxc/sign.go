package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/compare"
)

func signCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "sign BUNDLE --key FILE",
		Short: "Sign a bundle with an SSH key",
		Long: "Sign writes SHA256SUMS.sig into the bundle, as ssh-keygen -Y sign -n " + signing.Namespace + " does.\n" +
			"It replaces an earlier signature.",
		Example: "  sbxc sign agent.bundle --key ~/.ssh/id_ed25519\n  sbxc sign agent.bundle --key release.pub    # the key is in ssh-agent",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := bundle.Read(args[0])
			if err != nil {
				return err
			}
			compare.WarnOfDrift(cmd.ErrOrStderr(), args[0], b)
			key, err := signing.OpenKey(keyFile, askPassphrase)
			if err != nil {
				return err
			}
			defer key.Close()
			signature, err := signing.Sign(b, key.Signer)
			if err != nil {
				return err
			}
			if err := bundle.WriteSignature(args[0], signature); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "signed %s (%s) with %s\n", plain.Line(args[0]), b.Digest(), signing.Fingerprint(key.PublicKey()))
			return nil
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the `FILE` of a private key, or of a public key whose private key is in ssh-agent")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return cmd
}

func askPassphrase() ([]byte, error) {
	terminal := int(os.Stdin.Fd())
	if !term.IsTerminal(terminal) {
		return nil, errors.New("it has a passphrase, and there is no terminal to ask on; add it to an agent with ssh-add")
	}
	fmt.Fprint(os.Stderr, "Passphrase: ")
	defer fmt.Fprintln(os.Stderr)
	return term.ReadPassword(terminal)
}
