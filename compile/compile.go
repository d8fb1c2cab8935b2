// Package compile turns a policy into a bundle, which holds the artifacts that the runner
// applies, or into an export for another runtime. The same policy, sbxc and libseccomp
// always produce the same bytes.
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

// Compile returns the complete bundle, ready for [bundle.Bundle.Write].
func Compile(p *policy.Policy) (*bundle.Bundle, error) {
	return build(p, nftables.Compile, true, bundle.AMD64, bundle.ARM64)
}

// Recompile compiles a bundle's policy again, for comparison with the bundle. Unlike [Compile],
// it keeps the range of synthetic addresses of a bundle from an earlier release.
func Recompile(b *bundle.Bundle) (*bundle.Bundle, error) {
	return rebuild(b, bundle.AMD64, bundle.ARM64)
}

func rebuild(b *bundle.Bundle, arches ...bundle.Arch) (*bundle.Bundle, error) {
	network := func(p *policy.Policy) bundle.Network { return nftables.Recompile(p, b.Network) }
	return build(b.Manifest.Policy, network, true, arches...)
}

// ForLaunch returns only what a launch on this machine needs, which is faster: one seccomp
// filter, and neither seccomp.json nor network.nft. The result can be run but not written.
func ForLaunch(p *policy.Policy) (*bundle.Bundle, error) {
	return build(p, nftables.Compile, false, bundle.Arch(runtime.GOARCH))
}

func build(p *policy.Policy, network func(*policy.Policy) bundle.Network, complete bool, arches ...bundle.Arch) (*bundle.Bundle, error) {
	if problems := p.Validate(); len(problems) > 0 {
		return nil, fmt.Errorf("policy %q: %w", p.Name, problems[0])
	}
	b := &bundle.Bundle{
		Manifest: manifest.Build(p),
		Cgroup:   cgroup.Settings(p),
		Network:  network(p),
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
	if complete {
		if err := render(p, b); err != nil {
			return nil, fmt.Errorf("policy %q: %w", p.Name, err)
		}
	}
	return b, nil
}

// render adds the files that are for reviewers and other tools. The runner does not use them.
func render(p *policy.Policy, b *bundle.Bundle) error {
	b.NetworkText = nftables.Render(b.Network)
	profile, err := seccomp.Profile(p)
	if err != nil {
		return err
	}
	b.SeccompProfile, err = bundle.EncodeJSON(profile)
	return err
}
