// Package compile runs the targets on a policy and fills a bundle with their
// artifacts. The same policy and tool versions give the same bytes.
package compile

import (
	"fmt"
	"runtime"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/cgroup"
	"github.com/sbxc/sbxc/targets/ebpf"
	"github.com/sbxc/sbxc/targets/manifest"
	"github.com/sbxc/sbxc/targets/nftables"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// Compile returns the whole bundle, ready for [bundle.Bundle.Write].
func Compile(p *policy.Policy) (*bundle.Bundle, error) {
	return build(p, true, bundle.AMD64, bundle.ARM64)
}

// ForLaunch returns just what a launch on this machine needs, and so is quicker: one
// filter, and none of the files that are there for people. The result can be run
// but not written.
func ForLaunch(p *policy.Policy) (*bundle.Bundle, error) {
	return build(p, false, bundle.Arch(runtime.GOARCH))
}

func build(p *policy.Policy, forPeople bool, arches ...bundle.Arch) (*bundle.Bundle, error) {
	if problems := p.Validate(); len(problems) > 0 {
		return nil, fmt.Errorf("policy %q: %w", p.Name, problems[0])
	}
	b := &bundle.Bundle{
		Manifest: manifest.Build(p),
		Cgroup:   cgroup.Settings(p),
		Network:  nftables.Compile(p),
		Seccomp:  map[bundle.Arch][]byte{},
	}
	var err error
	if b.EBPF, err = ebpf.Compile(p, b.Network); err != nil {
		return nil, fmt.Errorf("policy %q: %w", p.Name, err)
	}
	for _, arch := range arches {
		if b.Seccomp[arch], err = seccomp.Filter(p, arch); err != nil {
			return nil, fmt.Errorf("policy %q: %w", p.Name, err)
		}
	}
	if forPeople {
		if err := render(p, b); err != nil {
			return nil, fmt.Errorf("policy %q: %w", p.Name, err)
		}
	}
	return b, nil
}

// render adds the files that the runner does not use.
func render(p *policy.Policy, b *bundle.Bundle) error {
	b.NetworkText = nftables.Render(b.Network)
	profile, err := seccomp.Profile(p)
	if err != nil {
		return err
	}
	b.SeccompProfile, err = bundle.EncodeJSON(profile)
	return err
}
