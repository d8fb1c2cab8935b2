package nftables

import (
	"net/netip"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// reservedNames is a range that no rule can grant, so it suits every policy.
const reservedNames = "241.0.0.0/8"

// namesRange returns the range from which names get their synthetic addresses.
//
// A client's check against server-side request forgery rejects every special-purpose range, so
// the range must be an ordinary public one. The candidates lie in blocks of the US Department
// of Defense that have no public servers. The first that overlaps no address or CIDR of the
// policy is chosen. If all do, the range is the reserved one.
func namesRange(p *policy.Policy) netip.Prefix {
	var written []netip.Prefix
	for _, host := range p.Network.Deny {
		if prefix, ok := host.Pattern.Prefix(); ok {
			written = append(written, prefix)
		}
	}
	for _, rule := range p.Egress {
		for _, host := range rule.Hosts {
			if prefix, ok := host.Pattern.Prefix(); ok {
				written = append(written, prefix)
			}
		}
	}
	for _, candidate := range []string{"28.147.0.0/16", "22.147.0.0/16", "7.147.0.0/16", "55.147.0.0/16"} {
		if prefix := netip.MustParsePrefix(candidate); !slices.ContainsFunc(written, prefix.Overlaps) {
			return prefix
		}
	}
	return netip.MustParsePrefix(reservedNames)
}
