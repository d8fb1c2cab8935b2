// Package bundleref is a policy together with where it came from. It loads and verifies bundles, and does not
// link the policy language, which is package policyref's.
package bundleref

import (
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// Source is a policy and where it came from.
type Source struct {
	Ref string
	// Pulled is the reference to a registry, if Ref is that bundle's copy in the cache.
	Pulled string
	Policy *policy.Policy
	// Bundle is nil unless the policy was read from one.
	Bundle *bundle.Bundle
	// Files lists the paths whose content decided the policy. The first is the one that Ref names.
	Files []string
}

// Load loads a bundle.
func Load(dir string) (*Source, error) {
	b, err := bundle.Read(dir)
	if err != nil {
		return nil, err
	}
	return New(dir, b), nil
}

// New returns the source of a bundle that was read from a directory.
func New(dir string, b *bundle.Bundle) *Source {
	return &Source{Ref: dir, Policy: b.Manifest.Policy, Bundle: b, Files: []string{dir}}
}
