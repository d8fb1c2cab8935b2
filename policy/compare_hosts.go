package policy

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"go4.org/netipx"
)

// hostClasses returns one host from each set of hosts that no pattern of either policy
// distinguishes.
func (s *search) hostClasses() (names []Host, addresses []netip.Addr) {
	patterns := map[HostPattern]bool{HostPattern(Localhost): true, AnyHost: true}
	var denied []netip.Prefix
	for _, index := range []*hostIndex{s.old.hosts(), s.new.hosts()} {
		for pattern := range index.egress {
			patterns[pattern] = true
		}
		for pattern := range index.deny {
			patterns[pattern] = true
			if prefix, ok := pattern.Prefix(); ok {
				denied = append(denied, prefix)
			}
		}
	}
	var prefixes []netip.Prefix
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		if prefix, ok := pattern.Prefix(); ok {
			prefixes = append(prefixes, prefix)
		} else {
			names = append(names, nameFor(pattern, patterns))
		}
	}
	if prefixes == nil {
		return names, plainAddressClasses()
	}
	return names, addressClasses(prefixes, denied)
}

// plainAddressClasses is for two policies that name no address.
var plainAddressClasses = sync.OnceValue(func() []netip.Addr { return addressClasses(nil, nil) })

// nameFor returns a name that the pattern matches, and that no narrower pattern matches.
func nameFor(pattern HostPattern, patterns map[HostPattern]bool) Host {
	if !strings.HasPrefix(string(pattern), "*") {
		return Host(pattern)
	}
	for i, suffix := 2, ""; ; i, suffix = i+1, fmt.Sprint("-", i) {
		name := "any" + suffix + string(pattern[1:])
		if pattern == AnyHost {
			name = "any.example" + suffix
		}
		if !patterns[HostPattern(name)] && (pattern != AnyHost || !patterns[HostPattern("*.example"+suffix)]) {
			return Host(name)
		}
	}
}

// addressClasses returns, for each prefix, an address that no longer prefix contains. An
// IPv4 address keeps its class and its denial when it is embedded in a NAT64 or 6to4
// address, so IPv4 prefixes are added in those forms too.
func addressClasses(prefixes, denied []netip.Prefix) []netip.Addr {
	inner := append(slices.Clone(denied), netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("127.0.0.1/32"))
	for _, r := range specialRanges() {
		inner = append(inner, r.Prefix)
	}
	prefixes = slices.Concat(prefixes, inner, []netip.Prefix{netip.MustParsePrefix("::/0"), netip.MustParsePrefix("::ffff:0:0/96")})
	for _, prefix := range inner {
		if prefix.Addr().Is4() {
			b := prefix.Addr().As4()
			prefixes = append(prefixes,
				netip.PrefixFrom(netip.AddrFrom16([16]byte{0, 0x64, 0xff, 0x9b, 12: b[0], b[1], b[2], b[3]}), 96+prefix.Bits()),
				netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x02, b[0], b[1], b[2], b[3]}), 16+prefix.Bits()))
		}
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		if order := a.Addr().Compare(b.Addr()); order != 0 {
			return order
		}
		return a.Bits() - b.Bits()
	})
	prefixes = slices.Compact(prefixes)
	var addresses []netip.Addr
	for i, prefix := range prefixes {
		// Prefixes nest, and those inside this one follow it in the order of their addresses.
		addr := prefix.Addr()
		for _, longer := range prefixes[i+1:] {
			if !prefix.Contains(addr) || longer.Addr().Compare(addr) > 0 {
				break
			}
			if longer.Contains(addr) {
				addr = netipx.PrefixLastIP(longer).Next()
			}
		}
		if prefix.Contains(addr) && !addr.Is4In6() {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// portClasses returns the first port of each interval that the rules treat the same.
func portClasses(entries []egressHost) []uint16 {
	var ports []uint16
	for _, entry := range entries {
		for _, r := range entry.rule.Ports {
			if ports = append(ports, r.First); r.Last < math.MaxUint16 {
				ports = append(ports, r.Last+1)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// byPort lists, for each of the ports, the entries that grant it.
func (s *search) byPort(entries []egressHost, ports []uint16) [][]egressHost {
	lists := make([][]egressHost, len(ports))
	for _, entry := range entries {
		for _, r := range entry.rule.Ports {
			// The charge also accounts for the memory of one entry.
			for i, _ := slices.BinarySearch(ports, r.First); i < len(ports) && ports[i] <= r.Last && s.spend(8); i++ {
				if n := len(lists[i]); n == 0 || lists[i][n-1].rule != entry.rule {
					lists[i] = append(lists[i], entry)
				}
			}
		}
	}
	return lists
}
