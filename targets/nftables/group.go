package nftables

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// group has the egress rules with the same ports, whose addresses can share a set.
type group struct {
	ports []policy.PortRange
	rules []*policy.Egress
	// granted decides by the group's rules alone, and unblocked by network.deny alone. So the cost of a
	// decision does not depend on the other groups.
	granted, unblocked *policy.Decider
}

func groupByPorts(p *policy.Policy) []*group {
	var groups []*group
	byPorts := map[string]*group{}
	for i := range p.Egress {
		rule := &p.Egress[i]
		if rule.Empty() {
			continue
		}
		ports := mergePorts(rule.Ports)
		key := fmt.Sprint(ports)
		g := byPorts[key]
		if g == nil {
			g = &group{ports: ports}
			byPorts[key], groups = g, append(groups, g)
		}
		g.rules = append(g.rules, rule)
	}
	unblocked := (&policy.Policy{Network: policy.Network{Deny: p.Network.Deny}}).Decider(policy.AssumedLayout())
	for _, g := range groups {
		own := &policy.Policy{Egress: make([]policy.Egress, len(g.rules))}
		for i, rule := range g.rules {
			own.Egress[i] = *rule
		}
		g.granted, g.unblocked = own.Decider(policy.AssumedLayout()), unblocked
	}
	return groups
}

func mergePorts(ports []policy.PortRange) []policy.PortRange {
	var merged []policy.PortRange
	for _, r := range slices.SortedFunc(slices.Values(ports), func(a, b policy.PortRange) int { return int(a.First) - int(b.First) }) {
		if n := len(merged); n > 0 && int(r.First) <= int(merged[n-1].Last)+1 {
			merged[n-1].Last = max(merged[n-1].Last, r.Last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (g *group) grants(host policy.Host) bool {
	port := g.ports[0].First
	return len(g.granted.Route(host, port).Rules) > 0 && g.unblocked.Route(host, port).Decision.Cause != policy.CauseNetworkDeny
}

func (g *group) hasNames() bool {
	for _, rule := range g.rules {
		for _, host := range rule.Hosts {
			if _, address := host.Pattern.Prefix(); !address && host.Pattern != policy.HostPattern(policy.Localhost) {
				return true
			}
		}
	}
	return false
}

// addresses returns what the group grants by address. The decision is constant between
// consecutive cut points, so the decider is called once per interval.
func (g *group) addresses(cuts []netip.Addr) (v4, v6 []bundle.AddressRange) {
	var granted netipx.IPSetBuilder
	for _, covered := range g.covered() {
		next, _ := slices.BinarySearchFunc(cuts, covered.From(), netip.Addr.Compare)
		for first := covered.From(); first.IsValid() && first.Compare(covered.To()) <= 0; {
			for next < len(cuts) && cuts[next].Compare(first) <= 0 {
				next++
			}
			last := covered.To()
			if next < len(cuts) && cuts[next].Compare(last) <= 0 {
				last = cuts[next].Prev()
			}
			if g.grants(policy.HostOf(first)) {
				granted.AddRange(netipx.IPRangeFrom(first, last))
			}
			first = last.Next()
		}
	}
	for _, r := range ranges(&granted) {
		if one := (bundle.AddressRange{First: r.From(), Last: r.To()}); one.First.Is4() {
			v4 = append(v4, one)
		} else {
			v6 = append(v6, one)
		}
	}
	return v4, v6
}

// covered returns the addresses that the group's patterns cover, except loopback and the
// IPv4-mapped addresses, which are sent as IPv4.
func (g *group) covered() []netipx.IPRange {
	var set netipx.IPSetBuilder
	for _, rule := range g.rules {
		for _, host := range rule.Hosts {
			if prefix, ok := host.Pattern.Prefix(); ok {
				set.AddPrefix(prefix)
			} else if host.Pattern == policy.AnyHost {
				set.AddPrefix(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
				set.AddPrefix(netip.PrefixFrom(netip.IPv6Unspecified(), 0))
			}
		}
	}
	for _, prefix := range []string{"127.0.0.0/8", "::1/128", "::ffff:0:0/96"} {
		set.RemovePrefix(netip.MustParsePrefix(prefix))
	}
	return ranges(&set)
}

func ranges(builder *netipx.IPSetBuilder) []netipx.IPRange {
	// The error reports invalid input, which the builder has left out.
	set, _ := builder.IPSet()
	return set.Ranges()
}

// cutPoints lists, in order, every address at which a decision may change.
func cutPoints(p *policy.Policy) []netip.Addr {
	var cuts []netip.Addr
	cut := func(prefix netip.Prefix) {
		cuts = append(cuts, prefix.Addr())
		if after := netipx.PrefixLastIP(prefix).Next(); after.IsValid() {
			cuts = append(cuts, after)
		}
	}
	// An IPv4 range keeps its class, and any network.deny on it, inside NAT64 and 6to4 addresses.
	cutWrapped := func(prefix netip.Prefix) {
		cut(prefix)
		if prefix.Addr().Is4() {
			b := prefix.Addr().As4()
			cut(netip.PrefixFrom(netip.AddrFrom16([16]byte{1: 0x64, 0xff, 0x9b, 12: b[0], b[1], b[2], b[3]}), 96+prefix.Bits()))
			cut(netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x02, b[0], b[1], b[2], b[3]}), 16+prefix.Bits()))
		}
	}
	for _, special := range policy.SpecialRanges() {
		cutWrapped(special.Prefix)
	}
	for _, host := range p.Network.Deny {
		if prefix, ok := host.Pattern.Prefix(); ok {
			cutWrapped(prefix)
		}
	}
	for _, rule := range p.Egress {
		for _, host := range rule.Hosts {
			if prefix, ok := host.Pattern.Prefix(); ok {
				cut(prefix)
			}
		}
	}
	slices.SortFunc(cuts, netip.Addr.Compare)
	return slices.Compact(cuts)
}
