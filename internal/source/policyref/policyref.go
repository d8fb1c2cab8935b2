// Package policyref loads the policy that a command line names: file.sbx, file.sbx:NAME or
// a bundle directory.
package policyref

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/internal/source/ocibundle"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Source is a policy and where it came from.
type Source struct {
	*bundleref.Source
	// File is nil for a bundle.
	File *lang.File
	// given names the variables that --var and --var-file set.
	given []string
}

// Load loads a policy.
func Load(ref string, vars *Variables) (*Source, error) {
	if IsDir(ref) {
		return LoadBundle(ref, vars)
	}
	options, err := vars.Options()
	if err != nil {
		return nil, err
	}
	source, err := LoadFile(ref, options)
	if err == nil && vars != nil {
		// Loading has refused any undeclared name of --var.
		vars.CheckNames(options, source.File)
		source.Files = append(source.Files, vars.Files...)
		source.given = varset.Set(options.Values).With(varset.Texts(options.Vars)).Names()
	}
	return source, err
}

// LoadOrPull is like [Load], and also takes a reference to a registry that is pinned by digest.
func LoadOrPull(ctx context.Context, ref string, vars *Variables) (*Source, error) {
	if !ocibundle.IsReference(ref) {
		return Load(ref, vars)
	} else if vars.Given() {
		return nil, errBundleVariables(ref)
	}
	b, dir, err := ocibundle.Remote{Reference: ref}.Cached(ctx)
	if err != nil {
		return nil, err
	}
	source := bundleref.New(dir, b)
	source.Pulled = ref
	return &Source{Source: source}, nil
}

// IsDir reports whether a reference names a directory, and so a bundle.
func IsDir(ref string) bool {
	info, err := os.Stat(ref)
	return err == nil && info.IsDir()
}

// LoadFile loads file.sbx or file.sbx:NAME.
func LoadFile(ref string, options lang.Options) (*Source, error) {
	path, name := lang.SplitRef(ref)
	file, err := lang.Load(path, options)
	if err != nil {
		return nil, err
	}
	p, err := file.Policy(name)
	if err != nil {
		return nil, err
	}
	// The name that was given may be a link to the file that was read.
	files := append([]string{path}, file.Files...)
	return &Source{Source: &bundleref.Source{Ref: ref, Policy: p, Files: files}, File: file}, nil
}

// LoadBundle loads a bundle, which takes no variables.
func LoadBundle(dir string, vars *Variables) (*Source, error) {
	source, err := bundleref.Load(dir)
	if err != nil {
		return nil, err
	}
	if vars.Given() {
		return nil, errBundleVariables(dir)
	}
	return &Source{Source: source}, nil
}

func errBundleVariables(name string) error {
	return fmt.Errorf("%s is a bundle, whose variables are already set; pass --var and --var-file to sbxc compile", name)
}

// Given lists the policy's variables that --var or --var-file set.
func (s *Source) Given() []policy.Variable {
	return slices.DeleteFunc(slices.Clone(s.Policy.Variables), func(v policy.Variable) bool { return !slices.Contains(s.given, v.Name) })
}
