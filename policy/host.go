package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Host is a server in canonical form: an address, or a name in lower-case
// punycode with no final dot.
type Host string

// Localhost is the host machine's loopback, whether it was written as a name or an
// address.
const Localhost Host = "localhost"

// ParseHost parses a name or an address.
func ParseHost(text string) (Host, error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	if addr, err := netip.ParseAddr(bare); err == nil {
		if addr.Zone() != "" {
			return "", fmt.Errorf("address %q has a zone; write %q", text, addr.WithZone(""))
		}
		return HostOf(addr), nil
	}
	name, err := canonicalName(text)
	return Host(name), err
}

// HostOf returns the host of an address.
func HostOf(addr netip.Addr) Host {
	addr = addr.Unmap().WithZone("")
	if addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || addr == netip.IPv6Loopback() {
		return Localhost
	}
	return Host(addr.String())
}

// Addr returns the host's address, if it is one.
func (h Host) Addr() (netip.Addr, bool) {
	if h == "" || !strings.Contains(string(h), ":") && !isDigit(h[len(h)-1]) {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(string(h))
	return addr, err == nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func canonicalName(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("%q is not a host name: it is not UTF-8", text)
	}
	name := text
	if strings.ContainsFunc(name, func(r rune) bool { return r > 0x7f }) {
		var err error
		profile := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.BidiRule())
		if name, err = profile.ToASCII(name); err != nil {
			return "", fmt.Errorf("%q is not a host name: %w", text, err)
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if len(name) > 253 {
		return "", errors.New("a host name is limited to 253 bytes")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		odd := strings.ContainsFunc(last, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
		})
		if odd || last == "" || len(last) > 63 {
			return "", fmt.Errorf("%q is not a host name or an address", text)
		}
	}
	// Resolvers read 2130706433, 127.1 and 0x7f.1 as addresses.
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") && strings.Trim(last[2:], "0123456789abcdef") == "" {
		return "", fmt.Errorf("%q is neither a name nor an address; write an IPv4 address as four numbers up to 255, without leading zeros", text)
	}
	return name, nil
}

// HostPattern is a canonical entry of hosts or network.deny: a [Host],
// *.DOMAIN, a CIDR, or [AnyHost].
type HostPattern string

// AnyHost matches every name and public address. 0.0.0.0/0 is parsed as AnyHost.
const AnyHost HostPattern = "*"

// HostRule is a pattern and where it was written.
type HostRule struct {
	Pattern HostPattern `json:"pattern"`
	Origin  Origin      `json:"origin"`
}

// ParseHostPattern parses an entry of hosts or network.deny. For a URL or a HOST:PORT, the
// error shows the correct form.
func ParseHostPattern(text string) (HostPattern, error) {
	if text == "*" || text == "0.0.0.0/0" {
		return AnyHost, nil
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefixPattern(text, prefix)
	}
	if domain, ok := strings.CutPrefix(text, "*."); ok {
		if name, err := canonicalName(domain); err == nil {
			return HostPattern("*." + name), nil
		}
	}
	host, err := ParseHost(text)
	if err != nil {
		return "", malformedHostError(text, err)
	}
	return HostPattern(host), nil
}

func prefixPattern(text string, prefix netip.Prefix) (HostPattern, error) {
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	switch {
	case prefix != prefix.Masked() && prefix.Addr().IsLoopback():
		return "", fmt.Errorf("%q has bits set past its length; write %q for the host's loopback", text, Localhost)
	case prefix != prefix.Masked():
		return "", fmt.Errorf("%q has bits set past its length; write %q for the network or %q for the one address", text, prefix.Masked(), prefix.Addr())
	case prefix.IsSingleIP():
		return HostPattern(HostOf(prefix.Addr())), nil
	case prefix.Bits() == 0 && prefix.Addr().Is4():
		return AnyHost, nil
	}
	return HostPattern(prefix.String()), nil
}

// Prefix returns the addresses that the pattern matches, if it is an address or a CIDR.
func (p HostPattern) Prefix() (netip.Prefix, bool) {
	if strings.Contains(string(p), "/") {
		prefix, err := netip.ParsePrefix(string(p))
		return prefix, err == nil
	}
	addr, ok := Host(p).Addr()
	return netip.PrefixFrom(addr, addr.BitLen()), ok
}

// Domain returns the DOMAIN of *.DOMAIN.
func (p HostPattern) Domain() (string, bool) { return strings.CutPrefix(string(p), "*.") }
