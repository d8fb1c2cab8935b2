package policy

import (
	"slices"
	"sort"
)

// portSet is the port ranges of some rules, sorted for searching.
type portSet []rulePorts

type rulePorts struct {
	// PortRange is extended to the highest port of any range that starts no later.
	PortRange
	// rule is the rule that has that highest port.
	rule *Egress
}

func portsOf(rules []*Egress) portSet {
	var set portSet
	for _, rule := range rules {
		for _, ports := range rule.Ports {
			set = append(set, rulePorts{ports, rule})
		}
	}
	slices.SortStableFunc(set, func(a, b rulePorts) int { return int(a.First) - int(b.First) })
	for i := 1; i < len(set); i++ {
		if set[i].Last < set[i-1].Last {
			set[i].Last, set[i].rule = set[i-1].Last, set[i-1].rule
		}
	}
	return set
}

// overlap returns a rule with a port in the range, or nil.
func (s portSet) overlap(ports PortRange) *Egress {
	n := sort.Search(len(s), func(i int) bool { return s[i].First > ports.Last })
	if n > 0 && s[n-1].Last >= ports.First {
		return s[n-1].rule
	}
	return nil
}

// maxOverlapWork bounds the port ranges that checkProtocols looks at. Only rules
// with thousands of hosts and thousands of ports each come near it.
const maxOverlapWork = 2_000_000

// checkProtocols reports two protocols on one host and port. Patterns are nested or
// disjoint, so each is compared only with those that contain it.
func (v *validation) checkProtocols() {
	var protocols []Protocol
	work := 0
	for _, e := range v.Egress {
		if work += len(e.Hosts) * len(e.Ports); !slices.Contains(protocols, e.Protocol) {
			protocols = append(protocols, e.Protocol)
		}
	}
	if len(protocols) < 2 {
		return
	}
	if work > maxOverlapWork {
		v.invalid(v.Origin, "a policy with several protocols is limited to %d pairs of a host and a port range", maxOverlapWork)
		return
	}
	type place struct {
		pattern  HostPattern
		protocol Protocol
		// private excludes the rules that reach only public addresses there.
		private bool
	}
	index, sets := indexHosts(v.Policy), map[place]portSet{}
	portsAt := func(at place) portSet {
		set, known := sets[at]
		if !known && index.egress[at.pattern] != nil {
			var rules []*Egress
			prefix, isPrefix := at.pattern.Prefix()
			for _, entry := range index.egress[at.pattern] {
				if entry.rule.Protocol == at.protocol && (!at.private || entry.rule.Private || isPrefix && insidePrivateRange(prefix)) {
					rules = append(rules, entry.rule)
				}
			}
			set = portsOf(rules)
			sets[at] = set
		}
		return set
	}
	// Two rules on one pattern find each other, and are reported once.
	reported := map[*Egress]*Egress{}
	for i := range v.Egress {
		e := &v.Egress[i]
		for _, host := range e.Hosts {
			containing, private := index.containing(host.Pattern)
			for _, pattern := range containing {
				for _, protocol := range protocols {
					if protocol == e.Protocol || e.Empty() || reported[e] != nil {
						continue
					}
					other := portsAt(place{pattern, protocol, private && pattern != host.Pattern}).overlapAny(e.Ports)
					if reported[e] = other; other != nil && reported[other] != e {
						v.invalid(host.Origin, "%s has protocol %q and %s (%s) has protocol %q on the same port of %s; one host and port takes one protocol",
							e, e.Protocol, other, other.Origin, other.Protocol, host.Pattern)
					}
				}
			}
		}
	}
}

func (s portSet) overlapAny(ranges []PortRange) *Egress {
	for i := 0; i < len(ranges) && len(s) > 0; i++ {
		if rule := s.overlap(ranges[i]); rule != nil {
			return rule
		}
	}
	return nil
}

// containing lists the patterns that match everything that a pattern does, including
// itself. It also reports whether the pattern contains only private addresses.
func (x *hostIndex) containing(pattern HostPattern) (patterns []HostPattern, private bool) {
	prefix, isPrefix := pattern.Prefix()
	switch {
	case pattern == HostPattern(Localhost), isPrefix && prefix.IsSingleIP() && Classify(prefix.Addr()) == MetadataAddress:
		return []HostPattern{pattern}, false
	case !isPrefix:
		return x.patterns(Host(pattern)), false
	}
	patterns = []HostPattern{pattern, AnyHost}
	for _, bits := range x.lengths {
		if wider, err := prefix.Addr().Prefix(bits); err == nil && bits < prefix.Bits() {
			patterns = append(patterns, HostPattern(wider.String()))
		}
	}
	return patterns, insidePrivateRange(prefix) || prefix.IsSingleIP() && Classify(prefix.Addr()) == PrivateAddress
}
