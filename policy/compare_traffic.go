package policy

import (
	"slices"
	"strings"
)

// traffic compares what two routes allow. A qualifier marks routes that are narrowed in a
// way which the access notation cannot express.
func (n *networkSearch) traffic(before, after Route, cause routeCause, qualifier string) {
	t := trafficSearch{networkSearch: n, before: before, after: after, cause: cause, qualifier: qualifier}
	if !n.spend(len(before.entries) + len(after.entries)) {
		return
	}
	connect := Access{Verb: Connect, Host: after.Host, Port: after.Port}
	was, now := before.Decision.Effect, after.Decision.Effect
	switch {
	case was == Deny:
		t.opened(connect, qualifier)
		return
	case before.Protocol != after.Protocol && before.Protocol != TCP:
		t.opened(connect, strings.TrimSpace(qualifier+" as "+string(after.Protocol)))
		return
	case after.Protocol == HTTP && t.requests():
		return
	case now.rank() > was.rank():
		withoutApproval := slices.IndexFunc(after.entries, func(e egressHost) bool { return !e.rule.Approve })
		t.gain(after.entries[withoutApproval], Ask).whole(connect, qualifier)
	}
	if before.Protocol == TCP {
		return
	}
	if after.Protocol == NATS {
		t.subjects(connect)
	}
	gained := func(c Capability) bool { return n.new.policy.Has(c) && !n.old.policy.Has(c) }
	switch {
	case qualifier != "":
	case after.Protocol == Postgres && gained(DatabaseWrite):
		n.gainFor(routeCause{kind: routeDatabaseWrite}, after.entries[0]).witness(connect, "to write")
	case after.Protocol == HTTP && before.Inspected && !after.Inspected && !n.boundary:
		t.cause.kind = routeTunnel
		t.gain(after.entries[0], Deny).witness(connect, "uninspected")
	}
}

type trafficSearch struct {
	*networkSearch
	before, after Route
	cause         routeCause
	qualifier     string
	// removedApprovals are the old rules that require approval and have no equivalent on the
	// new route.
	removedApprovals Route
}

// opened records each rule of a route that was denied before.
func (t trafficSearch) opened(connect Access, qualifier string) {
	for _, entry := range t.after.entries {
		if !entry.approvalOnly {
			t.gain(entry, Deny).whole(connect, qualifier)
		}
	}
}

// gain returns the gain of a rule's entry on this route.
func (t trafficSearch) gain(entry egressHost, was Effect) *routeGain {
	cause := t.cause
	if was == Ask && cause.kind == routeOpened {
		cause.kind = routeWithoutApproval
	}
	cause.rule, cause.host = entry.rule, entry.host.Pattern
	cause.ports = entry.rule.Ports[slices.IndexFunc(entry.rule.Ports, func(r PortRange) bool { return r.Contains(t.after.Port) })]
	gain := t.gainFor(cause, entry)
	if sent := (Access{Verb: SendSecret, Name: cause.name, Host: t.after.Host}); cause.kind == routeSecret && t.newlySent(sent) {
		gain.witness(sent, "")
	}
	return gain
}

func (n *networkSearch) newlySent(a Access) bool {
	gained, known := n.sent[a]
	if !known {
		gained = gains(n.old.Decider, n.new.Decider, a)
		n.sent[a] = gained
	}
	return gained
}

// webSocket records a gain if network_write now lets a request upgrade to a WebSocket.
func (t trafficSearch) webSocket() {
	if t.qualifier != "" || t.before.Protocol != HTTP || !t.after.Inspected || !t.new.policy.Has(NetworkWrite) || t.old.policy.Has(NetworkWrite) {
		return
	}
	t.gainFor(routeCause{kind: routeWebSocket}, t.after.entries[0]).witness(Access{Verb: Connect, Host: t.after.Host, Port: t.after.Port}, "as a WebSocket")
}

// subjects tries each NATS subject pattern as a literal subject, with > expanded to each
// length.
func (t trafficSearch) subjects(connect Access) {
	var known []string
	for _, rule := range t.before.Rules {
		if rule.Subjects == nil {
			return
		}
		known = append(known, rule.Subjects...)
	}
	longest, listed := 1, map[string]bool{}
	for _, pattern := range known {
		longest, listed[pattern] = max(longest, strings.Count(pattern, ".")+1), true
	}
	for _, entry := range t.after.entries {
		subjects := entry.rule.Subjects
		if entry.approvalOnly {
			continue
		} else if subjects == nil {
			subjects = []string{">"}
		}
		for _, subject := range subjects {
			tokens := strings.Split(subject, ".")
			if last := len(tokens) - 1; tokens[last] == ">" {
				tokens = append(tokens[:last], "*", "**")
			}
			if !listed[subject] && t.instances(tokens, longest, func(tokens []string) bool {
				example := strings.Join(tokens, ".")
				return t.spend(len(known)/8) && !slices.ContainsFunc(known, func(pattern string) bool { return matchSubject(pattern, example) })
			}) {
				t.gain(entry, Deny).part("publish", subject, connect, strings.TrimSpace(t.qualifier+" to publish "+subject))
			}
		}
	}
}
