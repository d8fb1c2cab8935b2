package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/diffview"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what access a change of policy gains and loses",
		Long: "Compare two policies by what they allow, however they are spelt. Each is file.sbx,\n" +
			"file.sbx:NAME or a bundle folder. The status is 1 if anything is gained, or may be.",
		Example: "  sbxc diff old.sbx sandbox.sbx\n  sbxc diff --format markdown deployed-bundle/ sandbox.sbx",
		Args:    cobra.ExactArgs(2),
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
		comparison := policy.Compare(pair[0], pair[1], policy.AssumedLayout())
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

// loadPolicies is loadPolicy for several. Each --var goes to the files that
// declare it, and some file must.
func loadPolicies(refs []string, vars variables) ([]*policy.Policy, error) {
	var policies []*policy.Policy
	unused := maps.Clone(vars)
	for _, ref := range refs {
		if info, err := os.Stat(ref); err == nil && info.IsDir() {
			b, err := loadBundle(ref, nil)
			if err != nil {
				return nil, err
			}
			policies = append(policies, b.Policy)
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
		policies = append(policies, p)
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("--var names %q, which neither file declares", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return policies, nil
}
