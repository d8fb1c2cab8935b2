package policy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

// networkSearch compares the routes of each class of host and port.
type networkSearch struct {
	*search
	// kinds gives the same number to rules that differ only in name and hosts.
	kinds  map[*Egress]int
	byText map[string]int
	// privateAddr is a private address that neither policy blocks.
	privateAddr netip.Addr
	// unblocked lists, by class, the addresses that only the old policy blocks. A class is
	// removed once a name is found that may resolve to it.
	unblocked map[AddressClass][]netip.Addr
	found     map[routeCause]*routeGain
	sent      map[Access]bool
}

// routeKind is the way in which a route has become wider.
type routeKind uint8

const (
	routeOpened routeKind = iota
	routeWithoutApproval
	routePrivate
	routeSecret
	routePrivateSecret
	routeTunnel
	routeUnblocked
	routeWebSocket
	routeDatabaseWrite
)

// routeCause is one host and one port range of a rule, or a cause that applies to all
// rules.
type routeCause struct {
	kind  routeKind
	rule  *Egress
	host  HostPattern
	ports PortRange
	// name is the secret, or the entry that was removed from network.deny.
	name string
}

func (s *search) network() {
	if len(s.new.policy.Egress) == 0 {
		return
	}
	n := &networkSearch{
		search: s, kinds: map[*Egress]int{}, byText: map[string]int{},
		unblocked: map[AddressClass][]netip.Addr{}, found: map[routeCause]*routeGain{}, sent: map[Access]bool{},
	}
	n.number(s.old.Decider)
	n.number(s.new.Decider)
	hosts, addresses := s.hostClasses()
	for _, addr := range addresses {
		if s.new.hosts().grantsAddresses && HostOf(addr) != Localhost {
			hosts = append(hosts, HostOf(addr))
		}
		switch class := Classify(addr); {
		case s.new.hosts().blockedAddress(addr) != nil:
		case s.old.hosts().blockedAddress(addr) != nil:
			n.unblocked[class] = append(n.unblocked[class], addr)
		case class == PrivateAddress && Classify(n.privateAddr) != PrivateAddress, class == LoopbackAddress && !n.privateAddr.IsValid():
			n.privateAddr = addr
		}
	}
	for _, host := range hosts {
		n.host(host)
	}
	for _, gain := range n.found {
		s.record(gain.change())
	}
}

func (n *networkSearch) number(d *Decider) {
	p := d.policy
	for i := range p.Egress {
		e := &p.Egress[i]
		var secrets []string
		for _, secret := range d.hosts().secrets[e.Name] {
			secrets = append(secrets, secret.Name)
		}
		text := fmt.Sprintf("%v %q %q %q %q %q %v", e.Ports, e.Protocol, p.Methods(e), e.Paths, e.Subjects, secrets,
			[]bool{e.Private, e.Approve, e.Protocol == HTTP && p.Has(NetworkWrite), e.Protocol == Postgres && p.Has(DatabaseWrite)})
		if n.byText[text] == 0 {
			n.byText[text] = len(n.byText) + 1
		}
		n.kinds[e] = n.byText[text]
	}
}

func (n *networkSearch) host(host Host) {
	if n.steps < 0 || n.new.hosts().blocked(host) != nil {
		return
	}
	after, before := n.new.hosts().granting(host), n.old.hosts().granting(host)
	if len(after) == 0 || !n.spend(len(after)+len(before)) {
		return
	}
	if rule := n.old.hosts().blocked(host); rule != nil {
		port := after[0].rule.Ports[0].First
		n.gainFor(routeCause{kind: routeUnblocked, name: string(rule.Pattern)}, after[0]).witness(Access{Verb: Connect, Host: host, Port: port}, "")
	}
	// The rules are still compared, so that a removed denial does not hide a new rule.
	n.tryUnblocked(host, after)
	if n.equivalent(before, after) {
		return
	}
	ports := portClasses(slices.Concat(before, after))
	was, now := n.byPort(before, ports), n.byPort(after, ports)
	for i, port := range ports {
		if len(now[i]) > 0 && n.steps >= 0 && !n.equivalent(was[i], now[i]) {
			n.route(n.old.routeOver(host, port, was[i]), n.new.routeOver(host, port, now[i]))
		}
	}
}

// equivalent reports whether each rule of either side has an equivalent on the other.
func (n *networkSearch) equivalent(before, after []egressHost) bool {
	kinds := func(entries []egressHost) []int {
		list := make([]int, len(entries))
		for i, entry := range entries {
			list[i] = n.kinds[entry.rule]
		}
		slices.Sort(list)
		return slices.Compact(list)
	}
	return slices.Equal(kinds(before), kinds(after))
}

// tryUnblocked reports the blocked addresses that a name may now resolve to.
func (n *networkSearch) tryUnblocked(host Host, entries []egressHost) {
	if _, literal := host.Addr(); literal {
		return
	}
	for _, class := range slices.Sorted(maps.Keys(n.unblocked)) {
		entry := entries[max(0, slices.IndexFunc(entries, func(e egressHost) bool { return e.rule.Private }))]
		a := Access{Verb: Connect, Host: host, Port: entry.rule.Ports[0].First}
		if n.new.routeOver(host, a.Port, entries).Resolved(n.unblocked[class][0]).Decision.Effect == Deny {
			continue
		}
		for _, addr := range n.unblocked[class] {
			cause := routeCause{kind: routeUnblocked, name: string(n.old.hosts().blockedAddress(addr).Pattern)}
			n.gainFor(cause, entry).witness(a, "at "+addr.String())
		}
		delete(n.unblocked, class)
	}
}

func (n *networkSearch) route(before, after Route) {
	if after.Decision.Effect == Deny {
		return
	}
	n.traffic(before, after, routeCause{}, "")
	n.secrets(before, after, routeSecret, "")
	if _, literal := after.Host.Addr(); !literal && n.privateAddr.IsValid() {
		if inside := after.Resolved(n.privateAddr); inside.Decision.Effect != Deny {
			n.traffic(before.Resolved(n.privateAddr), inside, routeCause{kind: routePrivate}, "at "+n.privateAddr.String())
			n.secrets(before.Resolved(n.privateAddr), inside, routePrivateSecret, "at "+n.privateAddr.String()+" ")
		}
	}
}

// secrets compares the traffic that carries each secret of the new route.
func (n *networkSearch) secrets(before, after Route, kind routeKind, at string) {
	tried, was, now := map[string]bool{}, before.bySecret(), after.bySecret()
	for _, rule := range after.Rules {
		for _, secret := range n.new.hosts().secrets[rule.Name] {
			if tried[secret.Name] {
				continue
			}
			earlier := n.earlierNames(secret)
			if earlier == nil {
				continue
			}
			tried[secret.Name] = true
			n.traffic(before.carrying(was, earlier...), after.carrying(now, secret.Name), routeCause{kind: kind, name: secret.Name}, at+"with "+secret.Name)
		}
	}
}

// bySecret returns the positions of the route's entries that each secret is sent to.
func (r Route) bySecret() map[string][]int {
	positions := map[string][]int{}
	for i, entry := range r.entries {
		for _, secret := range r.decider.hosts().secrets[entry.rule.Name] {
			if !entry.approvalOnly {
				positions[secret.Name] = append(positions[secret.Name], i)
			}
		}
	}
	return positions
}

// carrying narrows a route to the rules that any of some secrets is sent to.
func (r Route) carrying(bySecret map[string][]int, secrets ...string) Route {
	var positions []int
	for _, name := range secrets {
		positions = append(positions, bySecret[name]...)
	}
	slices.Sort(positions)
	var entries []egressHost
	for _, i := range slices.Compact(positions) {
		entries = append(entries, r.entries[i])
	}
	return r.decider.routeOver(r.Host, r.Port, entries)
}
