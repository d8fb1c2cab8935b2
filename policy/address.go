package policy

import (
	"net/netip"
	"slices"
	"sync"
)

// AddressClass determines what kind of rule is needed to reach an address.
type AddressClass uint8

// The classes of address.
const (
	// PublicAddress is reachable through any rule that matches it.
	PublicAddress AddressClass = iota
	// PrivateAddress needs a rule inside its range, or private = true.
	PrivateAddress
	// LoopbackAddress is reached as localhost, or by a name with private = true.
	LoopbackAddress
	// MetadataAddress is link-local or a cloud's metadata service. It needs a rule that
	// names that exact address.
	MetadataAddress
	// UnusableAddress is unspecified, multicast or reserved, and never dialled.
	UnusableAddress
)

// AddressRange is a range that is not public.
type AddressRange struct {
	Prefix netip.Prefix
	Class  AddressClass
}

var specialRanges = sync.OnceValue(func() []AddressRange {
	var ranges []AddressRange
	add := func(class AddressClass, prefixes ...string) {
		for _, prefix := range prefixes {
			ranges = append(ranges, AddressRange{netip.MustParsePrefix(prefix), class})
		}
	}
	// After the link-local ranges come the metadata services of Alibaba, Azure (WireServer)
	// and Oracle, and those of AWS and Google over IPv6.
	add(MetadataAddress, "169.254.0.0/16", "fe80::/10", "100.100.100.200/32", "168.63.129.16/32",
		"192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128")
	add(LoopbackAddress, "127.0.0.0/8", "::1/128")
	add(UnusableAddress, "0.0.0.0/8", "224.0.0.0/4", "240.0.0.0/4", "::/96", "::ffff:0:0:0/96", "ff00::/8")
	add(PrivateAddress, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24",
		"198.18.0.0/15", "fc00::/7", "fec0::/10", "64:ff9b:1::/48", "2001::/32")
	return ranges
})

// SpecialRanges lists the ranges that are not public. The first range that contains an
// address determines its class.
func SpecialRanges() []AddressRange { return slices.Clone(specialRanges()) }

// Classify returns the class of an address. An IPv4 address wrapped in IPv6 has the
// class of the address inside.
func Classify(addr netip.Addr) AddressClass {
	addr = unwrap(addr)
	for _, r := range specialRanges() {
		if r.Prefix.Contains(addr) {
			return r.Class
		}
	}
	return PublicAddress
}

// unwrap returns the IPv4 address in a mapped, NAT64 or 6to4 address.
func unwrap(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	b := addr.As16()
	switch {
	case addr.Is4():
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

// insidePrivateRange reports whether a prefix contains only private addresses.
func insidePrivateRange(prefix netip.Prefix) bool {
	return slices.ContainsFunc(specialRanges(), func(r AddressRange) bool {
		return r.Class == PrivateAddress && r.Prefix.Bits() <= prefix.Bits() && r.Prefix.Contains(prefix.Addr())
	})
}
