package policy

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// hostIndex finds the entries that match a host without trying each one.
type hostIndex struct {
	egress map[HostPattern][]egressHost
	deny   map[HostPattern]*HostRule
	// lengths lists the prefix lengths of the CIDRs in either map.
	lengths []int
	// grantsAddresses and deniesAddresses are false if no pattern in that map can match an address.
	grantsAddresses, deniesAddresses bool
	// secret is keyed by the secret's name, and secrets by the name of the egress rule.
	secret  map[string]*Secret
	secrets map[string][]*Secret
	// secretRules has the indexes of the rules that each secret is sent to, in order.
	secretRules map[string][]int
	cache       routeCache
}

type egressHost struct {
	// order is the rule's index in the policy.
	order int
	rule  *Egress
	host  *HostRule
	urls  func() *urlMatcher
	// approvalOnly marks a rule that does not allow the resolved address. It grants nothing
	// there, but what it matches still requires approval.
	approvalOnly bool
}

// cachedRoutesPerEntry is how many cached routes each host of a rule may be part of, on average.
const cachedRoutesPerEntry = 8

func indexHosts(p *Policy) *hostIndex {
	index := &hostIndex{egress: map[HostPattern][]egressHost{}, deny: map[HostPattern]*HostRule{}}
	index.secret, index.secrets = map[string]*Secret{}, map[string][]*Secret{}
	index.secretRules = map[string][]int{}
	for i := range p.Secrets {
		secret := &p.Secrets[i]
		index.secret[secret.Name] = secret
		for _, rule := range secret.Egress {
			index.secrets[rule] = append(index.secrets[rule], secret)
		}
	}
	addLength := func(pattern HostPattern) {
		if prefix, ok := pattern.Prefix(); ok && !prefix.IsSingleIP() && !slices.Contains(index.lengths, prefix.Bits()) {
			index.lengths = append(index.lengths, prefix.Bits())
		}
	}
	for i := range p.Egress {
		rule := &p.Egress[i]
		if rule.Empty() {
			continue
		}
		for _, secret := range index.secrets[rule.Name] {
			index.secretRules[secret.Name] = append(index.secretRules[secret.Name], i)
		}
		index.cache.limit += cachedRoutesPerEntry * len(rule.Hosts)
		var urls func() *urlMatcher
		if rule.Paths != nil {
			urls = sync.OnceValue(func() *urlMatcher { return newURLMatcher(rule.Paths) })
		}
		for j := range rule.Hosts {
			host := &rule.Hosts[j]
			index.egress[host.Pattern] = append(index.egress[host.Pattern], egressHost{order: i, rule: rule, host: host, urls: urls})
			addLength(host.Pattern)
			index.grantsAddresses = index.grantsAddresses || host.Pattern.mayMatchAddress()
		}
	}
	for i := range p.Network.Deny {
		index.deny[p.Network.Deny[i].Pattern] = &p.Network.Deny[i]
		addLength(p.Network.Deny[i].Pattern)
		index.deniesAddresses = index.deniesAddresses || p.Network.Deny[i].Pattern.mayMatchAddress()
	}
	return index
}

func (p HostPattern) mayMatchAddress() bool {
	_, isPrefix := p.Prefix()
	return isPrefix || p == AnyHost || p == HostPattern(Localhost)
}

// patterns lists every pattern that matches a host.
func (x *hostIndex) patterns(host Host) []HostPattern {
	patterns := []HostPattern{HostPattern(host)}
	if addr, ok := host.Addr(); ok {
		patterns = x.appendPrefixes(patterns, addr)
	} else {
		for _, domain, more := strings.Cut(string(host), "."); more; _, domain, more = strings.Cut(domain, ".") {
			patterns = append(patterns, HostPattern("*."+domain))
		}
	}
	return append(patterns, AnyHost)
}

func (x *hostIndex) appendPrefixes(patterns []HostPattern, addr netip.Addr) []HostPattern {
	for _, bits := range x.lengths {
		if prefix, err := addr.Prefix(bits); err == nil {
			patterns = append(patterns, HostPattern(prefix.String()))
		}
	}
	return patterns
}

// blocked finds the network.deny entry that covers a host.
func (x *hostIndex) blocked(host Host) *HostRule {
	if len(x.deny) == 0 {
		return nil
	}
	if addr, ok := host.Addr(); ok {
		return x.blockedAddress(addr)
	}
	if host == Localhost {
		return x.blockedAddress(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	return x.denying(x.patterns(host))
}

// blockedAddress is like blocked, for an address. An IPv4 address is also blocked when it
// is embedded in an IPv6 one, and localhost covers every loopback address.
func (x *hostIndex) blockedAddress(addr netip.Addr) *HostRule {
	if !x.deniesAddresses {
		return nil
	}
	addr = addr.Unmap().WithZone("")
	patterns := x.appendPrefixes([]HostPattern{HostPattern(addr.String())}, addr)
	if inner := unwrap(addr); inner != addr {
		patterns = x.appendPrefixes(append(patterns, HostPattern(inner.String())), inner)
	}
	if Classify(addr) == LoopbackAddress {
		patterns = append(patterns, HostPattern(Localhost))
	}
	return x.denying(append(patterns, AnyHost))
}

func (x *hostIndex) denying(patterns []HostPattern) *HostRule {
	for _, pattern := range patterns {
		if rule := x.deny[pattern]; rule != nil {
			return rule
		}
	}
	return nil
}

// granting lists the rules that grant a host on some port, in the policy's order.
func (x *hostIndex) granting(host Host) []egressHost {
	return x.grantingAmong(host, func(_ HostPattern, entries []egressHost) []int {
		return positionsWhere(entries, func(egressHost) bool { return true })
	})
}

// grantsSomePort reports whether [hostIndex.granting] lists any rule.
func (x *hostIndex) grantsSomePort(host Host) bool {
	return slices.ContainsFunc(x.patterns(host), func(pattern HostPattern) bool {
		return slices.ContainsFunc(x.egress[pattern], func(e egressHost) bool { return e.grants(host) })
	})
}

// grants reports whether an entry that matches a host is explicit enough to grant it.
func (e egressHost) grants(host Host) bool {
	if addr, ok := host.Addr(); ok {
		return e.allowsClassOf(addr)
	}
	return host != Localhost || e.host.Pattern == HostPattern(Localhost)
}

// grantingAmong is like granting, but considers only the entries of each pattern at the positions
// that choose returns.
func (x *hostIndex) grantingAmong(host Host, choose func(HostPattern, []egressHost) []int) []egressHost {
	var found []egressHost
	for _, pattern := range x.patterns(host) {
		entries := x.egress[pattern]
		positions := choose(pattern, entries)
		slices.Sort(positions)
		found = slices.Grow(found, len(positions))
		for _, i := range positions {
			if entries[i].grants(host) {
				found = append(found, entries[i])
			}
		}
	}
	slices.SortStableFunc(found, func(a, b egressHost) int { return a.order - b.order })
	return slices.CompactFunc(found, func(a, b egressHost) bool { return a.rule == b.rule })
}

// allowsClassOf reports whether an entry that matches an address is explicit enough for
// the class of that address.
func (e egressHost) allowsClassOf(addr netip.Addr) bool {
	prefix, isPrefix := e.host.Pattern.Prefix()
	switch Classify(addr) {
	case PublicAddress:
		return true
	case PrivateAddress:
		return e.rule.Private || isPrefix && (prefix.IsSingleIP() || insidePrivateRange(prefix))
	case MetadataAddress:
		return isPrefix && prefix.IsSingleIP()
	default:
		return false
	}
}
