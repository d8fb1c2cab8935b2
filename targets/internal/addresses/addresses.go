// Package addresses computes the addresses and ports that egress rules allow, for the
// targets that filter packets.
package addresses

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/nftables"
)

// Opening is a set of ports at a set of addresses of one family.
type Opening struct {
	Addresses *netipx.IPSet
	IPv4      bool
	Ports     []policy.PortRange
}

// Open lists what a policy allows by address, except loopback. It reads the runner's own
// ruleset, so that an export and the runner allow the same packets.
func Open(p *policy.Policy) []Opening {
	ruleset := nftables.Compile(p).Ruleset
	if ruleset == nil {
		return nil
	}
	var openings []Opening
	for _, rule := range ruleset.Steer {
		if rule.Verdict != bundle.Redirect || rule.To.Port() != ruleset.GatePort {
			continue
		}
		// The rule for names grants no address. Another rule may cover its range, as "*" does.
		if len(rule.Addresses) == 1 && netipx.IPRangeFrom(rule.Addresses[0].First, rule.Addresses[0].Last) == netipx.RangeOfPrefix(ruleset.Names) {
			continue
		}
		var builder netipx.IPSetBuilder
		for _, r := range rule.Addresses {
			builder.AddRange(netipx.IPRangeFrom(r.First, r.Last))
		}
		builder.RemovePrefix(netip.MustParsePrefix("127.0.0.0/8"))
		// This range is not routed, and Kubernetes rejects the IPv4-mapped addresses in it.
		builder.RemovePrefix(netip.MustParsePrefix("::/64"))
		if set := Set(&builder); len(set.Ranges()) > 0 {
			openings = append(openings, Opening{Addresses: set, IPv4: rule.Addresses[0].First.Is4(), Ports: rule.Ports})
		}
	}
	return openings
}

// Set returns the builder's addresses.
func Set(builder *netipx.IPSetBuilder) *netipx.IPSet {
	// The error reports invalid input, which the builder has left out.
	set, _ := builder.IPSet()
	return set
}
