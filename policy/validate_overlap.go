package policy

import (
	"slices"
	"sort"
)

// portSet holds the port ranges of some rules, sorted for searching.
type portSet []rulePorts

type rulePorts struct {
	// PortRange is stretched to the furthest port of any range that starts no later.
	PortRange
	// rule is the one that reaches that port.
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

// meeting finds a rule with a port in the range.
func (s portSet) meeting(ports PortRange) *Egress {
	n := sort.Search(len(s), func(i int) bool { return s[i].First > ports.Last })
	if n > 0 && s[n-1].Last >= ports.First {
		return s[n-1].rule
	}
	return nil
}

// maxOverlapWork bounds the port ranges that checkProtocols looks at. Only rules
// with thousands of hosts and thousands of ports each come near it.
const maxOverlapWork = 2_000_000

// checkProtocols finds two protocols on one host and port. Patterns nest or are
// disjoint, so each is compared with only those that span it.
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
		v.fault(v.Origin, "a policy with several protocols is limited to %d pairs of a host and a port range", maxOverlapWork)
		return
	}
	type place struct {
		pattern  HostPattern
		protocol Protocol
		// private leaves out the rules that reach only public addresses there.
		private bool
	}
	index, sets := indexHosts(v.Policy), map[place]portSet{}
	portsAt := func(at place) portSet {
		set, known := sets[at]
		if !known && index.egress[at.pattern] != nil {
			var rules []*Egress
			prefix, spelt := at.pattern.Prefix()
			for _, entry := range index.egress[at.pattern] {
				if entry.rule.Protocol == at.protocol && (!at.private || entry.rule.Private || spelt && insidePrivateRange(prefix)) {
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
			spanning, private := index.spanning(host.Pattern)
			for _, pattern := range spanning {
				for _, protocol := range protocols {
					if protocol == e.Protocol || e.Empty() || reported[e] != nil {
						continue
					}
					other := portsAt(place{pattern, protocol, private && pattern != host.Pattern}).meetingAny(e.Ports)
					if reported[e] = other; other != nil && reported[other] != e {
						v.fault(host.Origin, "%s speaks %s and %s (%s) speaks %s on the same port of %s; one host and port takes one protocol",
							e, e.Protocol, other, other.Origin, other.Protocol, host.Pattern)
					}
				}
			}
		}
	}
}

func (s portSet) meetingAny(ranges []PortRange) *Egress {
	for i := 0; i < len(ranges) && len(s) > 0; i++ {
		if rule := s.meeting(ranges[i]); rule != nil {
			return rule
		}
	}
	return nil
}

// spanning lists the patterns that match all that a pattern does, itself included,
// and says whether it spells private addresses alone.
func (x *hostIndex) spanning(pattern HostPattern) (patterns []HostPattern, private bool) {
	prefix, spelt := pattern.Prefix()
	switch {
	case pattern == HostPattern(Localhost), spelt && prefix.IsSingleIP() && Classify(prefix.Addr()) == MetadataAddress:
		return []HostPattern{pattern}, false
	case !spelt:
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
