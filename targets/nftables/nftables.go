// Package nftables turns a policy's egress rules into the ruleset of the sandbox's network
// namespace, and renders that ruleset as text for nft -f.
package nftables

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// The workload has no capabilities, so it could not bind these ports anyway.
const (
	proxyPort   = 1
	refusalPort = 2
)

// Compile returns the network plan of a policy.
//
// Deprecated: Use [github.com/sbxc/sbxc/compile.Compile], and read the bundle's Network
// field.
func Compile(p *policy.Policy) bundle.Network { return compile(p, namesRange(p)) }

// Recompile returns the plan that a stored one must equal. Bundles of the first release have
// their names in the reserved range, and keep that.
func Recompile(p *policy.Policy, stored bundle.Network) bundle.Network {
	if set := stored.Ruleset; set != nil && set.Names == netip.MustParsePrefix(reservedNames) {
		return compile(p, set.Names)
	}
	return compile(p, namesRange(p))
}

func compile(p *policy.Policy, names netip.Prefix) bundle.Network {
	plan := bundle.Network{Version: bundle.Format}
	for _, rule := range p.Network.Listen {
		plan.Listen = append(plan.Listen, rule.Port)
	}
	slices.Sort(plan.Listen)
	plan.Listen = slices.Compact(plan.Listen)
	if groups := groupByPorts(p); len(groups) > 0 {
		plan.Ruleset = ruleset(p, groups, names)
	}
	return plan
}

// ruleset builds the rules. Their comments are part of a bundle's bytes, so rewording
// one changes the digest of every bundle that has egress.
func ruleset(p *policy.Policy, groups []*group, names netip.Prefix) *bundle.Ruleset {
	// These addresses are in 240.0.0.0/4 and 100::/64, which no server uses, so they
	// shadow nothing.
	own4, own6 := netip.MustParseAddr("240.0.0.1"), netip.MustParseAddr("100::1")
	set := &bundle.Ruleset{
		Names: names, Own: []netip.Addr{own4, own6},
		GatePort: proxyPort, RefusalPort: refusalPort,
	}
	redirect := func(addresses []bundle.AddressRange, ports []policy.PortRange, port uint16, comment string) {
		if len(addresses) == 0 || len(ports) == 0 {
			return
		}
		to := netip.AddrPortFrom(own6, port)
		if addresses[0].First.Is4() {
			to = netip.AddrPortFrom(own4, port)
		}
		set.Steer = append(set.Steer, bundle.NetworkRule{Addresses: addresses, Ports: ports, Verdict: bundle.Redirect, To: to, Comment: comment})
	}

	var local []policy.PortRange
	for _, g := range groups {
		if g.grants(policy.Localhost) {
			local = append(local, g.ports...)
		}
	}
	for _, loopback := range []string{"127.0.0.1/32", "::1/128"} {
		redirect(span(loopback), mergePorts(local), proxyPort, "granted ports of the host")
	}
	for _, inside := range []string{"127.0.0.0/8", "::1/128", own4.String() + "/32", own6.String() + "/128"} {
		set.Seal = append(set.Seal, bundle.NetworkRule{Addresses: span(inside), Verdict: bundle.Accept, Comment: "stays in the sandbox"})
	}
	set.Steer = append(set.Steer, set.Seal...)
	set.Seal = append(set.Seal, bundle.NetworkRule{Verdict: bundle.Reject, Comment: "only TCP has a way out"})

	var named []policy.PortRange
	cuts := cutPoints(p)
	for _, g := range groups {
		if g.hasNames() {
			named = append(named, g.ports...)
		}
		v4, v6 := g.addresses(cuts)
		redirect(v4, g.ports, proxyPort, comment(g.rules))
		redirect(v6, g.ports, proxyPort, comment(g.rules))
	}
	redirect(span(set.Names.String()), mergePorts(named), proxyPort, "names, which the gate judges")
	for _, all := range []string{"0.0.0.0/0", "::/0"} {
		redirect(span(all), []policy.PortRange{{First: 1, Last: 65535}}, refusalPort, "recorded and reset")
	}
	return set
}

func span(prefix string) []bundle.AddressRange {
	r := netipx.RangeOfPrefix(netip.MustParsePrefix(prefix))
	return []bundle.AddressRange{{First: r.From(), Last: r.To()}}
}

// comment names the rules within nft's limits on a comment: 128 bytes, and no way to
// escape a quote.
func comment(rules []*policy.Egress) string {
	names := make([]string, len(rules))
	for i, rule := range rules {
		names[i] = rule.Name
	}
	text := sanitize("egress " + strings.Join(names, ", "))
	if len(text) > 100 {
		text = text[:97] + "..."
	}
	return text
}

func sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\$`, r) {
			return '?'
		}
		return r
	}, text)
}
