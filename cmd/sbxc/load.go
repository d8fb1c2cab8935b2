package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// variables is the value of --var.
type variables map[string]string

// varFlag adds --var to a command.
func varFlag(cmd *cobra.Command) variables {
	vars := variables{}
	cmd.Flags().Var(vars, "var", "set a variable of the policy file, as `NAME=VALUE` (repeatable)")
	return vars
}

func (variables) String() string { return "" }
func (variables) Type() string   { return "NAME=VALUE" }

func (v variables) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("write NAME=VALUE")
	}
	v[name] = value
	return nil
}

// These forward to package policyref.
type loaded = policyref.Source

func loadPolicy(ref string, vars variables) (*loaded, error) { return policyref.Load(ref, vars) }
func loadBundle(dir string, vars variables) (*loaded, error) { return policyref.LoadBundle(dir, vars) }

// findPolicyFiles expands PATH... arguments: a directory stands for the *.sbx files
// beneath it, and finding none is an error.
func findPolicyFiles(args []string) ([]string, error) { return sbxfile.Find(args) }

// loadFiles loads all that PATH... arguments name, and reports the faults of every
// file together. For file.sbx:NAME the file holds only that policy. Each --var must
// be declared by some file.
func loadFiles(args []string, vars variables) ([]*lang.File, error) {
	refs, err := findPolicyFiles(args)
	if err != nil {
		return nil, err
	}
	files, err := sbxfile.LoadAll(refs, lang.Options{Vars: vars, IgnoreUndeclared: len(refs) > 1})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if !slices.ContainsFunc(files, func(f *lang.File) bool {
			return slices.ContainsFunc(f.Policies[0].Variables, func(v policy.Variable) bool { return v.Name == name })
		}) {
			return nil, fmt.Errorf("--var names %q, which none of the files declares", name)
		}
	}
	return files, nil
}
