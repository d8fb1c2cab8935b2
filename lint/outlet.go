package lint

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/policy"
)

// outlet is one hosts entry of an egress rule that network.deny leaves open.
type outlet struct {
	rule *policy.Egress
	policy.HostRule
	// host is a server that the entry opens. It is empty if none was found among
	// addresses that cannot be ruled out.
	host policy.Host
}

func findOutlets(d *policy.Decider) []outlet {
	p := d.Policy()
	finder := hostFinder{d, blockedRanges(p)}
	var outlets []outlet
	for i := range p.Egress {
		rule := &p.Egress[i]
		if rule.Empty() {
			continue
		}
		for _, entry := range rule.Hosts {
			if host, open := finder.find(entry.Pattern, rule); open {
				outlets = append(outlets, outlet{rule, entry, host})
			}
		}
	}
	return outlets
}

func blockedRanges(p *policy.Policy) []netipx.IPRange {
	var blocked netipx.IPSetBuilder
	for _, entry := range p.Network.Deny {
		if prefix, ok := entry.Pattern.Prefix(); ok {
			blocked.AddPrefix(prefix)
		}
	}
	// The builder's only error is an invalid prefix, which it leaves out.
	set, _ := blocked.IPSet()
	return set.Ranges()
}

type hostFinder struct {
	*policy.Decider
	blocked []netipx.IPRange
}

func (f hostFinder) opens(host policy.Host, rule *policy.Egress) bool {
	return slices.Contains(f.Route(host, rule.Ports[0].First).Rules, rule)
}

func (f hostFinder) find(pattern policy.HostPattern, rule *policy.Egress) (policy.Host, bool) {
	if prefix, ok := pattern.Prefix(); ok && !prefix.IsSingleIP() {
		return f.findAddress(prefix, rule)
	}
	domain, wild := pattern.Domain()
	if !wild && pattern != policy.AnyHost {
		return policy.Host(pattern), f.opens(policy.Host(pattern), rule)
	}
	host := policy.Host(anyName + "." + domain)
	if !wild {
		host = "example.org"
	}
	// Each entry of the blocklist rules out one of these names, or all of them.
	for n := 1; !f.opens(host, rule); n++ {
		if blocker := f.Route(host, rule.Ports[0].First).Decision.Rule; n > len(f.Policy().Network.Deny) ||
			strings.Contains(blocker, `"*"`) || wild && strings.Contains(blocker, "*") {
			return "", false
		}
		if host = policy.Host(fmt.Sprintf("%s%d.%s", anyName, n, domain)); !wild {
			host = policy.Host(fmt.Sprintf("example.test%d", n))
		}
	}
	return host, true
}

// findAddress skips through a CIDR past what is blocked, and past the special ranges
// that the rule does not open.
func (f hostFinder) findAddress(prefix netip.Prefix, rule *policy.Egress) (policy.Host, bool) {
	for addr := prefix.Addr(); prefix.Contains(addr); {
		if next := policy.HostOf(addr.Next()); prefix.Contains(addr.Next()) && next != policy.Localhost && f.opens(next, rule) {
			return next, true
		}
		if host := policy.HostOf(addr); host != policy.Localhost && f.opens(host, rule) {
			return host, true
		}
		i, _ := slices.BinarySearchFunc(f.blocked, addr, func(r netipx.IPRange, a netip.Addr) int { return r.To().Compare(a) })
		if i < len(f.blocked) && f.blocked[i].Contains(addr) {
			addr = f.blocked[i].To().Next()
			continue
		}
		special := policy.SpecialRanges()
		if i = slices.IndexFunc(special, func(r policy.AddressRange) bool { return r.Prefix.Contains(addr) }); i < 0 {
			// An IPv4 address wrapped in IPv6, or a blocklist of "*".
			return "", !strings.Contains(f.Route(policy.HostOf(addr), 1).Decision.Rule, `"*"`)
		}
		addr = netipx.PrefixLastIP(special[i].Prefix).Next()
	}
	return "", false
}

func (o outlet) cause() cause {
	return cause{fmt.Sprintf("%s host %q", o.rule, o.Pattern), o.Origin}
}

// connect returns a connection to a host on the rule's most telling port.
func (o outlet) connect(host policy.Host) policy.Access {
	if host == "" {
		return policy.Access{}
	}
	if o.rule.HasPort(443) {
		return connect(host, 443)
	}
	return connect(host, o.rule.Ports[0].First)
}

func connect(host policy.Host, port uint16) policy.Access {
	return policy.Access{Verb: policy.Connect, Host: host, Port: port}
}

// spans reports whether the entry's pattern takes in a host.
func (o outlet) spans(host policy.Host) bool {
	if domain, wild := o.Pattern.Domain(); wild {
		return strings.HasSuffix(string(host), "."+domain)
	}
	if addr, ok := host.Addr(); ok && strings.Contains(string(o.Pattern), "/") {
		prefix, _ := o.Pattern.Prefix()
		return prefix.Contains(addr)
	}
	return o.Pattern == policy.HostPattern(host) || o.Pattern == policy.AnyHost
}

func (o outlet) class() policy.AddressClass {
	if o.host == policy.Localhost {
		return policy.LoopbackAddress
	}
	if addr, ok := o.host.Addr(); ok {
		return policy.Classify(addr)
	}
	return policy.PublicAddress
}

// request returns an HTTP request that the outlet allows on a port, or else the connection.
func (r *reach) request(o outlet, port uint16) policy.Access {
	if o.host == "" {
		return policy.Access{}
	}
	access := policy.Access{Verb: policy.Request, Method: "GET", TLS: port != 80, Host: o.host, Port: port, URLPath: "/"}
	if methods := r.policy.Methods(o.rule); len(methods) > 0 {
		access.Method = methods[0]
	}
	if len(o.rule.Paths) > 0 {
		access.URLPath = strings.NewReplacer("**", anyName, "*", anyName).Replace(string(o.rule.Paths[0]))
	}
	if parsed, err := policy.ParseAccess(access.String()); err == nil && o.rule.Protocol == policy.HTTP && r.allows(parsed) {
		return parsed
	}
	return connect(o.host, port)
}

// destinations names where data can go, in the policy's order.
func (r *reach) destinations() []string { return describe(r.outlets, outlet.String) }

func (o outlet) String() string {
	if o.Pattern == policy.AnyHost {
		return "any host"
	}
	return string(o.Pattern)
}

// outletFaults reports the outlets for which judge gives a witness and the rest of a
// sentence that starts with the entry.
func (r *reach) outletFaults(judge func(outlet) (policy.Access, string)) []fault {
	var faults []fault
	for _, o := range r.outlets {
		if witness, text := judge(o); text != "" {
			c := o.cause()
			faults = append(faults, fault{cause: c, witness: witness, message: c.entry + " " + text})
		}
	}
	return faults
}

// knownHost is a row of a table of servers. Its name may start with "*.".
type knownHost struct {
	name string
	what string
}

// reachesKnown finds a row of a table that an outlet opens. A row with a wildcard is
// met only by a wildcard at least as wide, since one name beneath it has one owner.
func (r *reach) reachesKnown(o outlet, table []knownHost) (policy.Access, string) {
	single := !strings.ContainsAny(string(o.Pattern), "*/")
	for _, row := range table {
		if single && row.name != string(o.Pattern) {
			continue
		}
		host := policy.Host(strings.Replace(row.name, "*", anyName, 1))
		if o.spans(host) && r.allows(o.connect(host)) {
			return o.connect(host), row.what
		}
	}
	return policy.Access{}, ""
}

// knownPort is a row of a table of services that listen on TCP.
type knownPort struct {
	policy.PortRange
	what string
}

// reachesService finds a service of the host, or of a server named with that very
// port, that an outlet opens.
func (r *reach) reachesService(o outlet, table []knownPort) (policy.Access, string) {
	local := o.host == policy.Localhost || o.rule.Private && o.Pattern == policy.AnyHost
	for _, row := range table {
		for _, ports := range o.rule.Ports {
			port := max(ports.First, row.First)
			if o.host != "" && port <= min(ports.Last, row.Last) && (local || ports.First == ports.Last) {
				return connect(o.host, port), "reaches " + row.what
			}
		}
	}
	return policy.Access{}, ""
}
