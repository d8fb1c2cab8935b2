package lint

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/sbxc/sbxc/policy"
)

// egressHost is an entry in an egress rule's hosts that network.deny does not block completely.
type egressHost struct {
	rule *policy.Egress
	policy.HostRule
	// host is an example of a server that the entry allows. It is empty if the search found none
	// but could not prove that there is none.
	host policy.Host
}

func findEgressHosts(finder hostFinder) []egressHost {
	p := finder.Policy()
	var egressHosts []egressHost
	for i := range p.Egress {
		rule := &p.Egress[i]
		if rule.Empty() {
			continue
		}
		for _, entry := range rule.Hosts {
			if host, open := finder.find(entry.Pattern, rule); open {
				egressHosts = append(egressHosts, egressHost{rule, entry, host})
			}
		}
	}
	return egressHosts
}

// secretsByRule is [policy.Policy.SecretsOf] for every rule, by the rule's name.
func secretsByRule(p *policy.Policy) map[string][]*policy.Secret {
	secrets := map[string][]*policy.Secret{}
	for i := range p.Secrets {
		for _, name := range p.Secrets[i].Egress {
			if list := secrets[name]; len(list) == 0 || list[len(list)-1] != &p.Secrets[i] {
				secrets[name] = append(list, &p.Secrets[i])
			}
		}
	}
	return secrets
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

// hostFinder searches a host pattern for a host that is not blocked.
type hostFinder struct {
	*policy.Decider
	blocked []netipx.IPRange
	// order has the index of each rule in the policy.
	order map[*policy.Egress]int
}

func newHostFinder(d *policy.Decider) hostFinder {
	p := d.Policy()
	finder := hostFinder{d, blockedRanges(p), make(map[*policy.Egress]int, len(p.Egress))}
	for i := range p.Egress {
		finder.order[&p.Egress[i]] = i
	}
	return finder
}

func (f hostFinder) ruleAllows(host policy.Host, rule *policy.Egress) bool {
	_, found := slices.BinarySearchFunc(f.Route(host, rule.Ports[0].First).Rules, rule, func(a, b *policy.Egress) int { return f.order[a] - f.order[b] })
	return found
}

// blocker returns the network.deny pattern that blocks a host, or "" if there is none.
func (f hostFinder) blocker(host policy.Host) policy.HostPattern {
	// network.deny applies to every port.
	if decision := f.Route(host, 1).Decision; decision.Cause == policy.CauseNetworkDeny {
		return policy.HostPattern(decision.DeniedBy.Value)
	}
	return ""
}

// find returns an example of a host that matches the pattern and that the rule allows. It
// returns false if network.deny blocks all such hosts.
func (f hostFinder) find(pattern policy.HostPattern, rule *policy.Egress) (policy.Host, bool) {
	if prefix, ok := pattern.Prefix(); ok && !prefix.IsSingleIP() {
		return f.findAddress(prefix, rule)
	}
	domain, wild := pattern.Domain()
	if !wild && pattern != policy.AnyHost {
		return policy.Host(pattern), f.ruleAllows(policy.Host(pattern), rule)
	}
	host := policy.Host(exampleName + "." + domain)
	if !wild {
		host = "example.org"
	}
	// Each network.deny entry blocks either one of these names or all of them.
	for n := 1; !f.ruleAllows(host, rule); n++ {
		blocker := f.blocker(host)
		_, blocksDomain := blocker.Domain()
		if n > len(f.Policy().Network.Deny) || blocker == policy.AnyHost || wild && blocksDomain {
			return "", false
		}
		if host = policy.Host(fmt.Sprintf("%s%d.%s", exampleName, n, domain)); !wild {
			host = policy.Host(fmt.Sprintf("example.test%d", n))
		}
	}
	return host, true
}

// findAddress searches a CIDR for an address that the rule allows. It skips blocked ranges, and the
// special ranges that the rule does not open.
func (f hostFinder) findAddress(prefix netip.Prefix, rule *policy.Egress) (policy.Host, bool) {
	for addr := prefix.Addr(); prefix.Contains(addr); {
		if next := policy.HostOf(addr.Next()); prefix.Contains(addr.Next()) && next != policy.Localhost && f.ruleAllows(next, rule) {
			return next, true
		}
		if host := policy.HostOf(addr); host != policy.Localhost && f.ruleAllows(host, rule) {
			return host, true
		}
		i, _ := slices.BinarySearchFunc(f.blocked, addr, func(r netipx.IPRange, a netip.Addr) int { return r.To().Compare(a) })
		if i < len(f.blocked) && f.blocked[i].Contains(addr) {
			addr = f.blocked[i].To().Next()
			continue
		}
		special := policy.SpecialRanges()
		if i = slices.IndexFunc(special, func(r policy.AddressRange) bool { return r.Prefix.Contains(addr) }); i < 0 {
			// The address is blocked either by "*", or as an IPv4 address embedded in IPv6.
			return "", f.blocker(policy.HostOf(addr)) != policy.AnyHost
		}
		addr = netipx.PrefixLastIP(special[i].Prefix).Next()
	}
	return "", false
}

func (h egressHost) cause() cause {
	return cause{fmt.Sprintf("%s host %q", h.rule, h.Pattern), h.Origin}
}

// connect returns a connection to host on port 443 if the rule allows it, and otherwise on the
// rule's first port.
func (h egressHost) connect(host policy.Host) policy.Access {
	if host == "" {
		return policy.Access{}
	}
	if h.rule.HasPort(443) {
		return connect(host, 443)
	}
	return connect(host, h.rule.Ports[0].First)
}

func connect(host policy.Host, port uint16) policy.Access {
	return policy.Access{Verb: policy.Connect, Host: host, Port: port}
}

// matches reports whether the entry's pattern matches a host.
func (h egressHost) matches(host policy.Host) bool {
	if domain, wild := h.Pattern.Domain(); wild {
		return strings.HasSuffix(string(host), "."+domain)
	}
	if addr, ok := host.Addr(); ok && strings.Contains(string(h.Pattern), "/") {
		prefix, _ := h.Pattern.Prefix()
		return prefix.Contains(addr)
	}
	return h.Pattern == policy.HostPattern(host) || h.Pattern == policy.AnyHost
}

func (h egressHost) class() policy.AddressClass {
	if h.host == policy.Localhost {
		return policy.LoopbackAddress
	}
	if addr, ok := h.host.Addr(); ok {
		return policy.Classify(addr)
	}
	return policy.PublicAddress
}

// request returns an HTTP request that the entry allows on a port. If it finds none, it returns the
// connection instead.
func (a *analysis) request(h egressHost, port uint16) policy.Access {
	if h.host == "" {
		return policy.Access{}
	}
	access := policy.Access{Verb: policy.Request, Method: "GET", TLS: port != 80, Host: h.host, Port: port, URLPath: "/"}
	if methods := a.policy.Methods(h.rule); len(methods) > 0 {
		access.Method = methods[0]
	}
	if len(h.rule.Paths) > 0 {
		access.URLPath = strings.NewReplacer("**", exampleName, "*", exampleName).Replace(string(h.rule.Paths[0]))
	}
	if parsed, err := policy.ParseAccess(access.String()); err == nil && h.rule.Protocol == policy.HTTP && a.allows(parsed) {
		return parsed
	}
	return connect(h.host, port)
}

// destinationNames lists the hosts to which data can be sent, in the policy's order.
func (a *analysis) destinationNames() []string { return distinct(a.egressHosts, egressHost.String) }

func (h egressHost) String() string {
	if h.Pattern == policy.AnyHost {
		return "any host"
	}
	return string(h.Pattern)
}

// egressViolations calls check on every egress host. To report one, check returns a witness and the
// rest of a sentence that starts with the entry.
func (a *analysis) egressViolations(check func(egressHost) (policy.Access, string)) []violation {
	var violations []violation
	for _, h := range a.egressHosts {
		if witness, text := check(h); text != "" {
			c := h.cause()
			violations = append(violations, violation{cause: c, witness: witness, message: c.entry + " " + text})
		}
	}
	return violations
}

// knownHost is a well-known server. Its name may start with "*.".
type knownHost struct {
	name        string
	description string
}

// findKnownHost returns a witness and the description of the first server in the table that an
// entry allows. A wildcard row matches only a wildcard that is at least as wide, because a single
// name under it has a single owner.
func (a *analysis) findKnownHost(h egressHost, table []knownHost) (policy.Access, string) {
	single := !strings.ContainsAny(string(h.Pattern), "*/")
	for _, row := range table {
		if single && row.name != string(h.Pattern) {
			continue
		}
		host := policy.Host(strings.Replace(row.name, "*", exampleName, 1))
		if h.matches(host) && a.allows(h.connect(host)) {
			return h.connect(host), row.description
		}
	}
	return policy.Access{}, ""
}

// knownPort is the usual TCP port range of a service.
type knownPort struct {
	policy.PortRange
	description string
}

// findKnownPort returns a witness and a phrase for the first service in the table that an entry
// allows. For a remote server, the rule must name the port on its own. For the host's loopback, a
// port range that includes it also counts.
func (a *analysis) findKnownPort(h egressHost, table []knownPort) (policy.Access, string) {
	local := h.host == policy.Localhost || h.rule.Private && h.Pattern == policy.AnyHost
	for _, row := range table {
		for _, ports := range h.rule.Ports {
			port := max(ports.First, row.First)
			if h.host != "" && port <= min(ports.Last, row.Last) && (local || ports.First == ports.Last) {
				return connect(h.host, port), "reaches " + row.description
			}
		}
	}
	return policy.Access{}, ""
}
