package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/output/diffview"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what access a change of policy gains and loses",
		Long: "Compare two policies by what they allow, however they are written. Each is file.sbx,\n" +
			"file.sbx:NAME or a bundle directory. The status is 1 if anything is gained, or may be.",
		Example: "  sbxc diff old.sbx sandbox.sbx\n  sbxc diff --format markdown deployed-bundle/ sandbox.sbx",
		Args:    cobra.MatchAll(needArgs(2), cobra.ExactArgs(2)),
	}
	vars := varFlag(cmd)
	formatName := cmd.Flags().String("format", string(diffview.Text), "output `FORMAT`: "+strings.Join(diffview.Formats(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(diffview.Formats(), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := diffview.ParseFormat(*formatName)
		if err != nil {
			return err
		}
		pair, err := loadPolicies(args, vars)
		if err != nil {
			return err
		}
		comparison := policy.Compare(pair[0].Policy, pair[1].Policy, policy.AssumedLayout())
		for i, side := range pair {
			if side.Bundle == nil {
				continue
			}
			// The old bundle was probably compiled by an older sbxc, so it only gets a warning.
			if names := unconfirmed(cmd.ErrOrStderr(), args[i], side.Bundle); len(names) > 0 && i == 1 {
				comparison.Undecided = append(comparison.Undecided,
					"the new bundle's policy is not known to compile to its "+strings.Join(names, ", ")+", which a run applies")
			}
		}
		if err := diffview.Write(cmd.OutOrStdout(), comparison, format); err != nil {
			return err
		}
		if comparison.Widens() {
			return exitFinding
		}
		return nil
	}
	return cmd
}

// loadPolicies is like loadPolicy, for several references. Each --var applies to the
// files that declare it, and at least one file must.
func loadPolicies(refs []string, vars variables) ([]*loaded, error) {
	var policies []*loaded
	unused := maps.Clone(vars)
	for _, ref := range refs {
		if info, err := os.Stat(ref); err == nil && info.IsDir() {
			b, err := loadBundle(ref, nil)
			if err != nil {
				return nil, err
			}
			policies = append(policies, b)
			continue
		}
		path, name := lang.SplitRef(ref)
		file, err := lang.Load(path, lang.Options{Vars: vars, IgnoreUndeclared: true})
		if err != nil {
			return nil, err
		}
		p, err := file.Policy(name)
		if err != nil {
			return nil, err
		}
		for _, v := range p.Variables {
			delete(unused, v.Name)
		}
		policies = append(policies, &loaded{Policy: p, File: file})
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("--var names %q, which neither file declares", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return policies, nil
}
