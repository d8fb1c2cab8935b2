package learn

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
)

const lookupTimeout = 5 * time.Second

// grantNetwork adds one rule for each combination of port, protocol and methods, with the hosts that used it.
func (p *proposer) grantNetwork() {
	var endpoints []policy.Access
	needs := map[policy.Access][]need{}
	for _, n := range p.unmet(policy.Connect, policy.Request) {
		endpoint := policy.Access{Verb: policy.Connect, Host: n.Host, Port: n.Port}
		endpoints, needs[endpoint] = with(endpoints, endpoint), append(needs[endpoint], n)
	}
	mayWrite := p.decider.Policy().Has(policy.NetworkWrite)
	for _, endpoint := range endpoints {
		rule := p.ruleFor(endpoint, needs[endpoint])
		p.leaveOut(needs[endpoint], p.try(func(d *draft) { d.addEgress(rule, p.decider.Policy()) }))
	}
	if p.Base == nil || mayWrite || !p.decider.Policy().Has(policy.NetworkWrite) {
		return
	}
	for i := range p.Base.Egress {
		if e := &p.Base.Egress[i]; e.Protocol == policy.HTTP && e.Methods == nil && !e.Empty() {
			p.notes = append(p.notes, fmt.Sprintf("network_write also allows every method in %s, unless you set its methods", e))
		}
	}
}

func (p *proposer) ruleFor(endpoint policy.Access, needs []need) policy.Egress {
	rule := policy.Egress{
		Name: string(endpoint.Host), Hosts: []policy.HostRule{{Pattern: policy.HostPattern(endpoint.Host)}},
		Ports: []policy.PortRange{{First: endpoint.Port, Last: endpoint.Port}}, Protocol: policy.TCP, Private: p.resolvesToPrivate(endpoint.Host),
	}
	for _, n := range needs {
		switch {
		case n.Verb == policy.Request && !n.Method.ReadOnly(), n.Method == http.MethodOptions:
			rule.Methods = with(rule.Methods, n.Method)
		case n.Verb == policy.Request:
			rule.Methods = with(rule.Methods, "GET", "HEAD")
		}
	}
	if rule.Methods == nil && p.protocolOn(endpoint.Port) == policy.HTTP {
		rule.Methods = []policy.Method{"GET", "HEAD"}
	}
	if slices.Sort(rule.Methods); rule.Methods != nil {
		rule.Protocol = policy.HTTP
	}
	return rule
}

// addEgress adds a rule. It merges it into one that differs only in its hosts, because the
// merged rule grants no more than the two separate rules.
func (d *draft) addEgress(rule policy.Egress, current *policy.Policy) {
	if rule.Protocol == policy.TCP || slices.ContainsFunc(rule.Methods, func(m policy.Method) bool { return !m.ReadOnly() }) {
		d.capabilities = with(d.capabilities, policy.NetworkWrite)
	}
	if slices.ContainsFunc(rule.Methods, policy.Method.ReadOnly) {
		d.capabilities = with(d.capabilities, policy.NetworkRead)
	}
	d.egress = slices.Clone(d.egress)
	for i, e := range d.egress {
		if e.Protocol == rule.Protocol && e.Private == rule.Private && slices.Equal(e.Ports, rule.Ports) && slices.Equal(e.Methods, rule.Methods) {
			d.egress[i].Hosts = with(e.Hosts, rule.Hosts...)
			return
		}
	}
	for n, name := 2, rule.Name; slices.ContainsFunc(current.Egress, func(e policy.Egress) bool { return e.Name == rule.Name }); n++ {
		rule.Name = fmt.Sprintf("%s-%d", name, n)
	}
	d.egress = append(d.egress, rule)
}

// resolvesToPrivate reports whether a name has only non-public addresses. It repeats the lookup
// that the egress proxy made during the run.
func (p *proposer) resolvesToPrivate(host policy.Host) bool {
	if _, literal := host.Addr(); literal || host == policy.Localhost {
		return false
	}
	for name, addresses := range p.Resolve {
		if parsed, err := policy.ParseHost(name); err == nil && parsed == host {
			return !slices.ContainsFunc(addresses, isPublic)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", string(host))
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, isPublic)
}

func isPublic(addr netip.Addr) bool { return policy.Classify(addr) == policy.PublicAddress }
