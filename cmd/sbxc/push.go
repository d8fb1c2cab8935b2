package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/internal/source/ocibundle"
)

func pushCommand() *cobra.Command {
	var remote ocibundle.Remote
	cmd := &cobra.Command{
		Use:     "push BUNDLE oci://HOST/REPOSITORY:TAG",
		Short:   "Upload a bundle, with its signature, to an OCI registry",
		Long:    "Push prints the reference that pins the upload by digest, which sbxc run accepts. It uses Docker's credentials.",
		Example: "  sbxc push agent.bundle oci://registry.example.com/policies/agent:v1",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			remote.Reference = args[1]
			transfer, err := remote.Push(cmd.Context(), args[0])
			if err == nil {
				printTransfer(cmd, "pushed", args[0], transfer)
			}
			return err
		},
	}
	addPlainHTTPFlag(cmd, &remote)
	return cmd
}

func pullCommand() *cobra.Command {
	var remote ocibundle.Remote
	var trust bundleref.Trust
	var dir string
	cmd := &cobra.Command{
		Use:   "pull oci://HOST/REPOSITORY:TAG -o DIR",
		Short: "Download a bundle from an OCI registry",
		Long: "Pull replaces DIR atomically, which may be missing, empty or an older bundle. It prints the reference that\n" +
			"pins the download by digest, and exits with 1 if the bundle is altered. It uses Docker's credentials.",
		Example: "  sbxc pull oci://registry.example.com/policies/agent:v1 -o agent.bundle",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			remote.Reference = args[0]
			transfer, err := remote.Pull(cmd.Context(), dir, trust.CheckDigest)
			if err == nil {
				printTransfer(cmd, "pulled", dir, transfer)
			}
			return distrust(cmd, err)
		},
	}
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write the bundle to `DIR`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	cli.AddDigestFlag(cmd, &trust)
	addPlainHTTPFlag(cmd, &remote)
	return cmd
}

func addPlainHTTPFlag(cmd *cobra.Command, remote *ocibundle.Remote) {
	cmd.Flags().BoolVar(&remote.PlainHTTP, "plain-http", false, "connect without TLS, which exposes the credentials to the network")
}

// printTransfer leaves standard output to the pinned reference, for scripts.
func printTransfer(cmd *cobra.Command, verb, dir string, transfer ocibundle.Transfer) {
	signature := "which has no signature"
	if transfer.Signed {
		signature = "with its signature"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s %s (%s), %s\n", verb, plain.Line(dir), transfer.Digest, signature)
	fmt.Fprintln(cmd.OutOrStdout(), transfer.Pinned)
}
