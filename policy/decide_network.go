package policy

import (
	"fmt"
	"net/netip"
	"slices"
)

// Route is what a policy says of one host and port.
type Route struct {
	Host Host
	Port uint16
	// Decision says whether any connection can open.
	Decision Decision
	// Rules grant the host and port. There are none if the connection is denied.
	Rules    []*Egress
	Protocol Protocol
	// Inspected says that the gate reads every HTTP request.
	Inspected bool

	decider *Decider
	entries []egressHost
}

var networkLayers = []Layer{LayerNamespace, LayerNftables, LayerGate}

// Route finds the rules for a host and port.
func (d *Decider) Route(host Host, port uint16) Route {
	if rule := d.hosts().blocked(host); rule != nil {
		return Route{Host: host, Port: port, Decision: blockedBy(rule), decider: d}
	}
	return d.routeOver(host, port, d.hosts().granting(host))
}

// routeOver returns the route that some of a host's rules make.
func (d *Decider) routeOver(host Host, port uint16, rules []egressHost) Route {
	route, known := Route{Host: host, Port: port, decider: d}, len(rules) > 0
	var entries []egressHost
	for _, entry := range rules {
		if entry.rule.HasPort(port) {
			entries = append(entries, entry)
		}
	}
	switch {
	case len(entries) > 0:
		return route.through(entries)
	case known:
		route.Decision = ungranted(fmt.Sprintf("no egress rule grants port %d of %s", port, host), networkLayers...)
	default:
		route.Decision = ungranted("no egress rule grants "+string(host), networkLayers...)
	}
	return route
}

func blockedBy(rule *HostRule) Decision {
	return deniedByEntry(CauseNetworkDeny, Entry{List: "network.deny", Value: string(rule.Pattern)}, rule.Origin, LayerGate)
}

// through completes a route with the rules that grant it. A connection opens
// unasked if some request on it could.
func (r Route) through(entries []egressHost) Route {
	p := r.decider.policy
	r.entries, r.Rules, r.Protocol = entries, nil, entries[0].rule.Protocol
	for _, entry := range entries {
		if !entry.onlyAsks {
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

// Resolved narrows the route of a name to the rules that let it lead to addr. The
// gate dials an address only if the result is not a denial, and judges requests by it.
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
		return refuse(ungranted(fmt.Sprintf("%s resolves to %s, which no name may lead to", r.Host, addr), LayerGate))
	}
	private := slices.DeleteFunc(slices.Clone(r.entries), func(e egressHost) bool { return !e.rule.Private })
	if len(private) == 0 {
		return refuse(ungranted(fmt.Sprintf("%s resolves to the private address %s, and %s lacks private = true", r.Host, addr, r.Rules[0]), LayerGate))
	}
	// A rule that asks still asks, whichever rule opens the address.
	for _, entry := range r.entries {
		if entry.rule.Approve && !entry.rule.Private {
			entry.onlyAsks = true
			private = append(private, entry)
		}
	}
	return r.through(private)
}

// Request decides one HTTP request on the route, and returns the rules that match it.
// The path is escaped as on the wire, and has no query.
func (r Route) Request(method Method, escapedPath string) (Decision, []*Egress) {
	switch {
	case r.Decision.Effect == Deny || r.Protocol == TCP:
		return r.Decision, r.Rules
	case r.Protocol != HTTP:
		return r.wrongProtocol(), nil
	}
	chosen, matched := r.match(method, escapedPath)
	switch {
	case chosen != nil:
		return chosen.decision(), matched
	case slices.ContainsFunc(r.entries, func(e egressHost) bool { return r.grantsMethod(e, method) }):
		return ungranted(fmt.Sprintf("no egress rule for %s grants %s on that path", r.Host, method), LayerGate), nil
	}
	return ungranted(fmt.Sprintf("no egress rule for %s grants %s", r.Host, method), LayerGate), nil
}

func (r Route) wrongProtocol() Decision {
	return ungranted(fmt.Sprintf("%s speaks only %s there", r.Rules[0], r.Protocol), LayerGate)
}

// effect is [Route.Request] without the words, on an open route that speaks HTTP or anything.
func (r Route) effect(method Method, escapedPath string) Effect {
	if r.Protocol == TCP {
		return r.Decision.Effect
	}
	switch chosen, _ := r.match(method, escapedPath); {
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

// match finds the entry that decides a request, and the rules that match it however
// it is read. Each reading of the path needs a rule, and a rule that asks does so if
// it matches any reading. A path with no reading could be any path.
func (r Route) match(method Method, escapedPath string) (chosen *egressHost, matched []*Egress) {
	all, _ := readings(escapedPath)
	every, granted := 1<<max(1, len(all))-1, 0
	for i := range r.entries {
		entry, hits := &r.entries[i], every
		if !r.grantsMethod(*entry, method) {
			continue
		}
		if entry.rule.Paths != nil {
			hits = 0
			for bit, reading := range all {
				if entry.urls().matches(reading) {
					hits |= 1 << bit
				}
			}
		}
		if !entry.onlyAsks {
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
	for _, entry := range d.hosts().granting(host) {
		if !slices.Contains(secret.Egress, entry.rule.Name) {
			continue
		}
		if !entry.rule.Approve {
			return allowedBy(fmt.Sprintf("secret %q", name), secret.Origin, LayerGate)
		}
		decision = entry.decision()
	}
	return decision
}
