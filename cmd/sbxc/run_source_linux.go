package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch/boundary"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// sourceFlags are the flags that say how a policy is read, and what it must meet to run.
type sourceFlags struct {
	vars              variables
	signers, boundary string
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	f.vars = varFlag(cmd)
	cmd.Flags().Func("signers", "run only a bundle signed by a key in `FILE`, of ssh-keygen's allowed_signers format", setName(&f.signers))
	cmd.Flags().Func("boundary", "run only a policy that allows nothing beyond this `POLICY`", setName(&f.boundary))
}

// setName refuses an empty value, so that an unset shell variable cannot switch a check off.
func setName(name *string) func(string) error {
	return func(value string) error {
		if *name = value; value == "" {
			return errors.New("name a file")
		}
		return nil
	}
}

// load returns the bundle to run, and has the files that decided on it protected.
func (f *sourceFlags) load(ref string, options *runner.Options, record *audit.Config) (*bundle.Bundle, error) {
	source, err := loadPolicy(ref, f.vars)
	if err != nil {
		return nil, err
	}
	options.Protect = append(options.Protect, filesOf(ref, source)...)
	if f.signers != "" {
		if source.Bundle == nil {
			return nil, fmt.Errorf("--signers needs a signed bundle, and %s is a policy file; make one with sbxc compile and sbxc sign", ref)
		}
		signer, err := verifyBundle(ref, source.Bundle, f.signers)
		if err != nil {
			return nil, err
		}
		options.Protect, record.Signer = append(options.Protect, f.signers), signer.Principals+" "+signer.Fingerprint
	}
	if f.boundary != "" {
		limit, err := loadPolicy(f.boundary, nil)
		if err != nil {
			return nil, fmt.Errorf("the boundary: %w", err)
		}
		options.Protect = append(options.Protect, filesOf(f.boundary, limit)...)
		if err := boundary.Check(source.Policy, source.Bundle, limit.Policy, layoutHere(options.Workspace)); err != nil {
			return nil, err
		}
	}
	if source.Bundle != nil {
		return source.Bundle, nil
	}
	return compile.ForLaunch(source.Policy)
}

func filesOf(ref string, source *loaded) []string {
	if source.Bundle != nil {
		return []string{ref}
	}
	// The name that was given may be a link to the file that was read.
	named, _ := lang.SplitRef(ref)
	return append([]string{named}, source.File.Files...)
}

// layoutHere does what it can: the runner refuses a workspace that cannot be found.
func layoutHere(workspace string) policy.Layout {
	abs, _ := filepath.Abs(workspace)
	return realLayout(abs)
}
