// Package policyref loads the policy that a command line names: file.sbx, file.sbx:NAME or
// a bundle directory.
package policyref

import (
	"fmt"
	"os"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Source is a policy and where it came from.
type Source struct {
	Ref string
	// Pulled is the reference to a registry, if Ref is that bundle's copy in the cache.
	Pulled string
	Policy *policy.Policy
	// At most one of File and Bundle is set. Neither is for a policy that was made in memory.
	File   *lang.File
	Bundle *bundle.Bundle
	// varFiles are the files of --var-file, and given names the variables that they and --var set.
	varFiles, given []string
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
		source.varFiles, source.given = vars.Files, options.Values.With(varset.Texts(options.Vars)).Names()
	}
	return source, err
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
	return &Source{Ref: ref, Policy: p, File: file}, nil
}

// LoadBundle loads a bundle, which takes no variables.
func LoadBundle(dir string, vars *Variables) (*Source, error) {
	b, err := bundle.Read(dir)
	if err != nil {
		return nil, err
	}
	if vars.Given() {
		return nil, errBundleVariables(dir)
	}
	return &Source{Ref: dir, Policy: b.Manifest.Policy, Bundle: b}, nil
}

func errBundleVariables(name string) error {
	return fmt.Errorf("%s is a bundle, whose variables are already set; pass --var and --var-file to sbxc compile", name)
}

// Given lists the policy's variables that --var or --var-file set.
func (s *Source) Given() []policy.Variable {
	return slices.DeleteFunc(slices.Clone(s.Policy.Variables), func(v policy.Variable) bool { return !slices.Contains(s.given, v.Name) })
}

// Files lists the paths whose content decided the policy.
func (s *Source) Files() []string {
	if s.Bundle != nil {
		return []string{s.Ref}
	} else if s.File == nil {
		return nil
	}
	// The name that was given may be a link to the file that was read.
	named, _ := lang.SplitRef(s.Ref)
	return slices.Concat([]string{named}, s.File.Files, s.varFiles)
}
