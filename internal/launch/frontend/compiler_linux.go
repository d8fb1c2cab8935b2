// Package frontend is the part of a launch that sbxc has and sbxc-run has not: policy files, registries,
// boundaries and sbxc learn.
package frontend

import (
	"context"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/boundary"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/policy"
)

// Compiler implements launch.Compiler.
type Compiler struct {
	// Vars sets the variables of the policy, and not those of the boundary.
	Vars *policyref.Variables
}

// Load loads a policy file, a bundle, or a reference to a registry.
func (c Compiler) Load(ref string) (*bundleref.Source, error) {
	return sourceOf(policyref.LoadOrPull(context.Background(), ref, c.Vars))
}

// LoadBoundary loads a policy file or a bundle.
func (Compiler) LoadBoundary(ref string) (*bundleref.Source, error) {
	return sourceOf(policyref.Load(ref, nil))
}

func sourceOf(loaded *policyref.Source, err error) (*bundleref.Source, error) {
	if err != nil {
		return nil, err
	}
	return loaded.Source, nil
}

// Compile makes the artifacts that a launch on this machine needs.
func (Compiler) Compile(p *policy.Policy) (*bundle.Bundle, error) { return compile.ForLaunch(p) }

// CheckBoundary checks the source's policy, and a bundle's artifacts too.
func (Compiler) CheckBoundary(source *bundleref.Source, limit *policy.Policy, layout policy.Layout) error {
	return boundary.Check(source.Policy, source.Bundle, limit, layout)
}
