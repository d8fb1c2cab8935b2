//go:build linux

package launch

import (
	"errors"
	"fmt"
	"os"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/policy"
)

// Compiler is the part of a launch that needs the policy language, libseccomp or a registry. It is an
// interface so that sbxc-run links none of them.
type Compiler interface {
	// Load loads the policy or the bundle that a command line names.
	Load(ref string) (*bundleref.Source, error)
	Compile(*policy.Policy) (*bundle.Bundle, error)
	LoadBoundary(ref string) (*bundleref.Source, error)
	// CheckBoundary returns an error if the source allows more than the boundary does.
	CheckBoundary(source *bundleref.Source, boundary *policy.Policy, layout policy.Layout) error
}

// BundlesOnly is the compiler of sbxc-run. It loads a bundle's directory, and refuses all else.
type BundlesOnly struct{}

var errNoCompiler = errors.New("sbxc-run has no compiler; use sbxc")

// Load implements [Compiler].
func (BundlesOnly) Load(ref string) (*bundleref.Source, error) {
	if info, err := os.Stat(ref); err != nil {
		return nil, fmt.Errorf("cannot find the bundle: %w; name a directory that sbxc compile or sbxc pull has made", err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory, and sbxc-run takes only bundles; make one with sbxc compile", ref)
	}
	return bundleref.Load(ref)
}

// Compile implements [Compiler].
func (BundlesOnly) Compile(*policy.Policy) (*bundle.Bundle, error) { return nil, errNoCompiler }

// LoadBoundary implements [Compiler].
func (BundlesOnly) LoadBoundary(string) (*bundleref.Source, error) { return nil, errNoCompiler }

// CheckBoundary implements [Compiler].
func (BundlesOnly) CheckBoundary(*bundleref.Source, *policy.Policy, policy.Layout) error {
	return errNoCompiler
}
