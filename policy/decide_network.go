package policy

import (
	"fmt"
	"net/netip"
	"slices"
)

// Route is a policy's treatment of one host and port.
type Route struct {
	Host Host
	Port uint16
	// Decision says whether any connection may be opened.
	Decision Decision
	// Rules grant the host and port, and are in the policy's order. There are none if the connection
	// is denied. Routes may share the slice, so do not change it.
	Rules    []*Egress
	Protocol Protocol
	// Inspected means that the egress proxy reads every HTTP request.
	Inspected bool

	decider *Decider
	entries []egressHost
	// requests is nil unless the route has many entries and may decide many requests.
	requests func() *requestIndex
}

var networkLayers = []Layer{LayerNamespace, LayerNftables, LayerGate}

// Route finds the rules for a host and port.
func (d *Decider) Route(host Host, port uint16) Route {
	index := d.hosts()
	if rule := index.blocked(host); rule != nil {
		return Route{Host: host, Port: port, Decision: blockedBy(rule), decider: d}
	}
	route, cached := index.cache.route(host, port)
	if !cached {
		entries := index.grantingPort(host, port)
		if route = d.routeThrough(host, port, entries, len(entries) > 0 || index.grantsSomePort(host)); len(entries) <= fewRules {
			return route
		}
		route = route.indexed()
		index.cache.keep(route)
	}
	route.Rules, route.Decision.Layers = slices.Clip(route.Rules), slices.Clone(route.Decision.Layers)
	return route
}

// routeOver returns the route formed by the given subset of a host's rules.
func (d *Decider) routeOver(host Host, port uint16, rules []egressHost) Route {
	entries := slices.DeleteFunc(slices.Clone(rules), func(e egressHost) bool { return !e.rule.HasPort(port) })
	return d.routeThrough(host, port, entries, len(rules) > 0)
}

// routeThrough returns the route formed by the entries that grant the port. knownHost says that the host
// is granted on some port.
func (d *Decider) routeThrough(host Host, port uint16, entries []egressHost, knownHost bool) Route {
	route := Route{Host: host, Port: port, decider: d}
	switch {
	case len(entries) > 0:
		return route.through(entries)
	case knownHost:
		route.Decision = ungranted(fmt.Sprintf("no egress rule grants port %d of %s", port, host), networkLayers...)
	default:
		route.Decision = ungranted("no egress rule grants "+string(host), networkLayers...)
	}
	return route
}

func blockedBy(rule *HostRule) Decision {
	return deniedByEntry(CauseNetworkDeny, Entry{List: "network.deny", Value: string(rule.Pattern)}, rule.Origin, LayerGate)
}

// through completes a route with the rules that grant it. A connection needs no approval
// if some request on it would need none.
func (r Route) through(entries []egressHost) Route {
	p := r.decider.policy
	r.entries, r.requests, r.Rules, r.Protocol = entries, nil, nil, entries[0].rule.Protocol
	for _, entry := range entries {
		if !entry.approvalOnly {
			r.Rules = append(r.Rules, entry.rule)
		}
		r.Inspected = r.Inspected || p.inspects(entry.rule, r.decider.hosts().secrets[entry.rule.Name])
	}
	chosen := slices.IndexFunc(entries, func(e egressHost) bool {
		return e.rule.Approve && p.Methods(e.rule) == nil && e.rule.Paths == nil
	})
	if chosen < 0 {
		chosen = max(0, slices.IndexFunc(entries, func(e egressHost) bool { return !e.rule.Approve }))
	}
	r.Decision = entries[chosen].decision()
	return r
}

func (e egressHost) decision() Decision {
	decision := allowedBy(e.rule.String(), e.host.Origin, LayerNftables, LayerGate)
	if e.rule.Approve {
		decision.Effect, decision.Cause, decision.Reason = Ask, CauseApproval, e.rule.String()+" asks for approval"
	}
	return decision
}

// Resolved narrows the route of a name to the rules that allow it to resolve to addr. The
// egress proxy dials an address only if the result is not a denial, and uses the result to
// decide requests.
func (r Route) Resolved(addr netip.Addr) Route {
	if r.Decision.Effect == Deny {
		return r
	}
	refuse := func(decision Decision) Route {
		return Route{Host: r.Host, Port: r.Port, Decision: decision, decider: r.decider}
	}
	if rule := r.decider.hosts().blockedAddress(addr); rule != nil {
		return refuse(blockedBy(rule))
	}
	class := Classify(addr)
	if _, literal := r.Host.Addr(); literal || class == PublicAddress || r.Host == Localhost && class == LoopbackAddress {
		return r
	}
	if class == MetadataAddress || class == UnusableAddress {
		return refuse(ungranted(fmt.Sprintf("%s resolves to %s, which no name may resolve to", r.Host, addr), LayerGate))
	}
	private := slices.DeleteFunc(slices.Clone(r.entries), func(e egressHost) bool { return !e.rule.Private })
	if len(private) == 0 {
		return refuse(ungranted(fmt.Sprintf("%s resolves to the private address %s, and %s lacks private = true", r.Host, addr, r.Rules[0]), LayerGate))
	}
	// A rule that requires approval still requires it, whichever rule allows the address.
	for _, entry := range r.entries {
		if entry.rule.Approve && !entry.rule.Private {
			entry.approvalOnly = true
			private = append(private, entry)
		}
	}
	return r.through(private)
}

// Request decides one HTTP request on the route, and returns the rules that match it.
// The path is escaped as on the wire, and has no query.
func (r Route) Request(method Method, escapedPath string) (Decision, []*Egress) {
	return r.request(method, escapedPath, true)
}

// request is [Route.Request]. Unless complete is set, it may leave out rules that do not affect the decision.
func (r Route) request(method Method, escapedPath string, complete bool) (Decision, []*Egress) {
	switch {
	case r.Decision.Effect == Deny || r.Protocol == TCP:
		return r.Decision, r.Rules
	case r.Protocol != HTTP:
		return r.wrongProtocol(), nil
	}
	chosen, matched := r.match(method, escapedPath, complete)
	switch {
	case chosen != nil:
		return chosen.decision(), matched
	case r.lookups(method) > 0:
		return ungranted(fmt.Sprintf("no egress rule for %s grants %s on that path", r.Host, method), LayerGate), nil
	}
	return ungranted(fmt.Sprintf("no egress rule for %s grants %s", r.Host, method), LayerGate), nil
}

func (r Route) wrongProtocol() Decision {
	return ungranted(fmt.Sprintf("%s allows only %s there", r.Rules[0], r.Protocol), LayerGate)
}

// effect is like [Route.Request], but builds no text. The route must be allowed, and its
// protocol HTTP or TCP.
func (r Route) effect(method Method, escapedPath string) Effect {
	if r.Protocol == TCP {
		return r.Decision.Effect
	}
	switch chosen, _ := r.match(method, escapedPath, false); {
	case chosen == nil:
		return Deny
	case chosen.rule.Approve:
		return Ask
	}
	return Allow
}

func (r Route) grantsMethod(e egressHost, method Method) bool {
	methods := r.decider.policy.Methods(e.rule)
	return methods == nil || slices.Contains(methods, method)
}

// match returns the entry that decides a request, and the rules that match every
// interpretation of its path. Each interpretation needs some rule, and approval is
// required if a rule that requires it matches any of them. An ambiguous path, which has no
// interpretation, could be any path.
func (r Route) match(method Method, escapedPath string, complete bool) (chosen *egressHost, matched []*Egress) {
	all, _ := interpretations(escapedPath)
	every, granted := 1<<max(1, len(all))-1, 0
	for _, i := range r.candidates(method, all, complete) {
		entry, hits := &r.entries[i], every
		if entry.rule.Paths != nil {
			hits = 0
			for bit, interpretation := range all {
				if entry.urls().matches(interpretation) {
					hits |= 1 << bit
				}
			}
		}
		if !entry.approvalOnly {
			if granted |= hits; hits == every {
				matched = append(matched, entry.rule)
			}
		}
		asks := entry.rule.Approve && (hits != 0 || all == nil)
		if chosen == nil && hits != 0 || asks && (chosen == nil || !chosen.rule.Approve) {
			chosen = entry
		}
	}
	if granted != every {
		return nil, nil
	}
	return chosen, matched
}

func (d *Decider) decideSecret(name string, host Host) Decision {
	secret := d.hosts().secret[name]
	if secret == nil {
		return ungranted(fmt.Sprintf("the policy has no secret %q", name), LayerGate)
	}
	if rule := d.hosts().blocked(host); rule != nil {
		return blockedBy(rule)
	}
	decision := ungranted(fmt.Sprintf("no egress rule of secret %q grants %s", name, host), LayerGate)
	for _, entry := range d.hosts().grantingSecret(host, name) {
		if !entry.rule.Approve {
			return allowedBy(fmt.Sprintf("secret %q", name), secret.Origin, LayerGate)
		}
		decision = entry.decision()
	}
	return decision
}
