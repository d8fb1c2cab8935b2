package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/compile/bundle"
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

// loaded is a policy and where it came from.
type loaded struct {
	Policy *policy.Policy
	// Exactly one of File and Bundle is set.
	File   *lang.File
	Bundle *bundle.Bundle
}

// loadPolicy reads file.sbx, file.sbx:NAME or a bundle directory.
func loadPolicy(ref string, vars variables) (*loaded, error) {
	if info, err := os.Stat(ref); err == nil && info.IsDir() {
		return loadBundle(ref, vars)
	}
	path, name := lang.SplitRef(ref)
	file, err := lang.Load(path, lang.Options{Vars: vars})
	if err != nil {
		return nil, err
	}
	p, err := file.Policy(name)
	if err != nil {
		return nil, err
	}
	return &loaded{Policy: p, File: file}, nil
}

func loadBundle(dir string, vars variables) (*loaded, error) {
	b, err := bundle.Read(dir)
	if err != nil {
		return nil, err
	}
	if len(vars) > 0 {
		return nil, fmt.Errorf("%s is a bundle, whose variables are already set; pass --var to sbxc compile", dir)
	}
	return &loaded{Policy: b.Manifest.Policy, Bundle: b}, nil
}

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
