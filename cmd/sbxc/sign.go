package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/cmd/internal/cli"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/attest"
	"github.com/sbxc/sbxc/internal/check/compare"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/internal/source/statement"
	"github.com/sbxc/sbxc/lint"
)

type signFlags struct {
	key          string
	lint, attest bool
	request      gate.Request
	failOn       lint.Severity
}

func signCommand() *cobra.Command {
	var f signFlags
	cmd := &cobra.Command{
		Use:   "sign BUNDLE --key FILE",
		Short: "Sign a bundle with an SSH key",
		Long: "Sign writes SHA256SUMS.sig into the bundle, as ssh-keygen -Y sign -n " + signing.Namespace + " does.\n" +
			"It replaces an earlier signature and statement.",
		Example: "  sbxc sign agent.bundle --key ~/.ssh/id_ed25519\n  sbxc sign agent.bundle --key release.pub    # the key is in ssh-agent\n" +
			"  sbxc sign agent.bundle --key release --lint --attest --boundary company.sbx",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.key, "key", "", "the `FILE` of a private key, or of a public key whose private key is in ssh-agent")
	flags.BoolVar(&f.lint, "lint", false, "exit with 1, and sign nothing, if the bundle fails sbxc lint")
	flags.BoolVar(&f.attest, "attest", false, "add a signed in-toto statement of the source commit, the lint result and the boundary")
	flags.TextVar(&f.failOn, "fail-on", lint.High, "for --lint and --attest, fail on findings of this `SEVERITY` or higher")
	flags.StringVar(&f.request.Boundary, "boundary", "", "for --lint and --attest, fail on access that this `POLICY` does not allow")
	flags.StringVar(&f.request.Config, "config", "", "for --lint and --attest, read lint's configuration from this `FILE`")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return cmd
}

func (f *signFlags) run(cmd *cobra.Command, dir string) error {
	b, err := bundle.Read(dir)
	if err != nil {
		return err
	}
	claims, err := f.check(cmd, dir, b)
	if err != nil {
		return err
	}
	key, err := signing.OpenKey(f.key, askPassphrase)
	if err != nil {
		return err
	}
	defer key.Close()
	signature, err := signing.Sign(b, key.Signer)
	if err != nil {
		return err
	}
	if f.attest {
		var text []byte
		if text, err = statement.Sign(b, claims, key.Signer); err == nil {
			err = bundlefile.Write(dir, bundlefile.Statement, text)
		}
	} else if err = os.Remove(filepath.Join(dir, bundlefile.Statement)); err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "sbxc: warning: the earlier statement is removed; --attest writes a new one")
	}
	if err != nil && (f.attest || !errors.Is(err, fs.ErrNotExist)) {
		return err
	} else if err := bundle.WriteSignature(dir, signature); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "signed %s (%s) with %s\n", plain.Line(dir), b.Digest(), signing.Fingerprint(key.PublicKey()))
	if f.attest {
		printClaims(cmd.OutOrStdout(), &claims)
	}
	return nil
}

// check runs what --lint and --attest ask for.
func (f *signFlags) check(cmd *cobra.Command, dir string, b *bundle.Bundle) (claims statement.Claims, err error) {
	stderr := cmd.ErrOrStderr()
	drifted := len(compare.WarnOfDrift(stderr, dir, b)) > 0
	for _, name := range []string{"fail-on", "boundary", "config"} {
		if cmd.Flags().Changed(name) && !f.lint && !f.attest {
			return claims, fmt.Errorf("--%s has no effect alone; add --lint or --attest", name)
		}
	}
	if err := refuseEmpty(cmd, "boundary", "config"); err != nil || !f.lint && !f.attest {
		return claims, err
	}
	if f.request.Warnings = io.Discard; cmd.Flags().Changed("fail-on") {
		f.request.FailOn = &f.failOn
	}
	outcome, claims, err := attest.Lint(f.request, dir, b, drifted)
	if err != nil {
		return claims, err
	}
	if f.lint && !claims.Lint.Passed {
		reason := "its artifacts are not those of its policy, so lint cannot vouch for them; compile it again"
		if outcome.Failed() {
			reason = "it fails lint; fix or waive the findings, and compile it again"
			err = (&report.Report{Outcome: outcome, Version: version, Quiet: true, Terminal: report.TerminalOf(stderr)}).Render(stderr, report.Text)
		}
		printError(stderr, fmt.Errorf("%s is not signed: %s", dir, reason))
		return claims, cmp.Or(err, cli.ErrFinding)
	}
	if claims.Version = version; f.attest {
		if claims.Source, err = attest.FindSource(b); err != nil {
			fmt.Fprintln(stderr, "sbxc: warning: the statement names no source:", plain.Line(err.Error()))
		}
	}
	return claims, nil
}

func printClaims(w io.Writer, claims *statement.Claims) {
	for _, line := range claims.Lines() {
		fmt.Fprintln(w, " ", plain.Line(line))
	}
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
