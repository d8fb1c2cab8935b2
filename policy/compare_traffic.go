package policy

import (
	"net/url"
	"slices"
	"strings"
)

// traffic compares what may pass on two routes. A qualifier marks routes that are
// narrowed in a way which the access notation cannot say.
func (n *networkSearch) traffic(before, after Route, cause routeCause, qualifier string) {
	t := trafficSearch{n, before, after, cause, qualifier}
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
		unasked := slices.IndexFunc(after.entries, func(e egressHost) bool { return !e.rule.Approve })
		t.gain(after.entries[unasked], Ask).whole(connect, qualifier)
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
		n.note(routeCause{kind: routeDatabaseWrite}, after.entries[0]).witness(connect, "to write")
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
}

// opened records each rule of a route on which nothing passed before.
func (t trafficSearch) opened(connect Access, qualifier string) {
	for _, entry := range t.after.entries {
		if !entry.onlyAsks {
			t.gain(entry, Deny).whole(connect, qualifier)
		}
	}
}

// gain gives the gain of a rule's entry on this route.
func (t trafficSearch) gain(entry egressHost, was Effect) *routeGain {
	cause := t.cause
	if was == Ask && cause.kind == routeOpened {
		cause.kind = routeUnasked
	}
	cause.rule, cause.host = entry.rule, entry.host.Pattern
	cause.ports = entry.rule.Ports[slices.IndexFunc(entry.rule.Ports, func(r PortRange) bool { return r.Contains(t.after.Port) })]
	return t.note(cause, entry)
}

// requests tries each method on each kind of path that a new rule grants.
func (t trafficSearch) requests() (gained bool) {
	methods, other := t.methods()
	longest := 1
	for _, entry := range slices.Concat(t.before.entries, t.after.entries) {
		if entry.rule.Paths != nil {
			longest = max(longest, entry.urls().longest+1)
		}
	}
	for _, entry := range t.after.entries {
		granted := t.new.policy.Methods(entry.rule)
		if entry.onlyAsks || t.covered(entry) {
			continue
		}
		for _, method := range methods {
			if granted != nil && !slices.Contains(granted, method) {
				continue
			}
			label := string(method)
			if method == other {
				label = "any other method"
			}
			gained = t.paths(entry, method, label, longest) || gained
		}
	}
	t.webSocket()
	return gained
}

// covered reports whether the old route has the same rule, and never asks.
func (t trafficSearch) covered(entry egressHost) bool {
	same := false
	for _, old := range t.before.entries {
		if old.rule.Approve {
			return false
		}
		same = same || t.kinds[old.rule] == t.kinds[entry.rule]
	}
	return same
}

// methods lists those that some rule names, and last one that stands for the rest.
func (t trafficSearch) methods() (methods []Method, other Method) {
	for _, route := range []Route{t.before, t.after} {
		for _, rule := range route.Rules {
			methods = append(methods, route.decider.policy.Methods(rule)...)
		}
	}
	slices.Sort(methods)
	methods = slices.Compact(methods)
	for _, other = range []Method{"POST", "PUT", "DELETE", "PATCH", "GET", "OTHER"} {
		if !slices.Contains(methods, other) {
			break
		}
	}
	for slices.Contains(methods, other) {
		other += "-X"
	}
	return append(methods, other), other
}

func (t trafficSearch) paths(entry egressHost, method Method, label string, longest int) (gained bool) {
	patterns := entry.rule.Paths
	if patterns == nil {
		patterns = []URLPattern{"/**"}
	}
	for _, pattern := range patterns {
		try := func(escaped string) bool {
			t.spend(len(t.before.entries) + len(t.after.entries))
			was, now := t.before.effect(method, escaped), t.after.effect(method, escaped)
			if now.rank() <= was.rank() {
				return false
			}
			a := Access{Verb: Request, Method: method, TLS: t.after.Port != 80, Host: t.after.Host, Port: t.after.Port, URLPath: escaped}
			gained = true
			t.gain(entry, was).part(label, string(pattern), a, t.qualifier)
			return true
		}
		found := false
		for _, segments := range t.kindsOf(pattern, entry) {
			found = t.instances(segments, longest, func(names []string) bool { return try(escapePath(names)) }) || found
		}
		// A path that servers read in different ways passes only where no paths are listed.
		if !found && entry.rule.Paths == nil {
			try("//")
		}
	}
	return gained
}

// kindsOf gives a pattern's readings, and the parts of them that the old route asks about.
func (t trafficSearch) kindsOf(pattern URLPattern, entry egressHost) [][]string {
	own, _ := readings(string(pattern))
	kinds := own
	for _, old := range t.before.entries {
		if entry.rule.Approve || !old.rule.Approve || t.stillAsks(old) {
			continue
		}
		for _, asked := range old.rule.Paths {
			others, _ := readings(string(asked))
			for _, other := range others {
				for _, reading := range own {
					kinds = append(slices.Clip(kinds), meet(t.search, reading, other, "**", t.meetSegments)...)
				}
			}
		}
	}
	return kinds
}

func (t trafficSearch) stillAsks(old egressHost) bool {
	return slices.ContainsFunc(t.after.entries, func(e egressHost) bool { return t.kinds[e.rule] == t.kinds[old.rule] })
}

// meetSegments keeps a segment of stars from turning into **.
func (s *search) meetSegments(a, b string) []string {
	names := s.meetStars(a, b)
	for i := range names {
		if names[i] == "**" {
			names[i] = "*"
		}
	}
	return names
}

func escapePath(names []string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = strings.ReplaceAll(url.PathEscape(name), "%2A", "*")
	}
	return "/" + strings.Join(escaped, "/")
}

// webSocket reports that network_write lets a request become a stream in both directions.
func (t trafficSearch) webSocket() {
	if t.qualifier != "" || t.before.Protocol != HTTP || !t.after.Inspected || !t.new.policy.Has(NetworkWrite) || t.old.policy.Has(NetworkWrite) {
		return
	}
	t.note(routeCause{kind: routeWebSocket}, t.after.entries[0]).witness(Access{Verb: Connect, Host: t.after.Host, Port: t.after.Port}, "as a WebSocket")
}

// subjects tries each NATS subject pattern as a subject, with > made each length.
func (t trafficSearch) subjects(connect Access) {
	var known [][]string
	for _, rule := range t.before.Rules {
		if rule.Subjects == nil {
			return
		}
		for _, subject := range rule.Subjects {
			known = append(known, strings.Split(subject, "."))
		}
	}
	longest, spelt := 1, map[string]bool{}
	for _, tokens := range known {
		longest, spelt[strings.Join(tokens, ".")] = max(longest, len(tokens)), true
	}
	for _, entry := range t.after.entries {
		subjects := entry.rule.Subjects
		if entry.onlyAsks {
			continue
		} else if subjects == nil {
			subjects = []string{">"}
		}
		for _, subject := range subjects {
			tokens := strings.Split(subject, ".")
			if last := len(tokens) - 1; tokens[last] == ">" {
				tokens = append(tokens[:last], "*", "**")
			}
			if !spelt[subject] && t.instances(tokens, longest, func(tokens []string) bool {
				return t.spend(len(known)/8) && !slices.ContainsFunc(known, func(pattern []string) bool { return matchTokens(pattern, tokens) })
			}) {
				t.gain(entry, Deny).part("publish", subject, connect, strings.TrimSpace(t.qualifier+" to publish "+subject))
			}
		}
	}
}

func matchTokens(pattern, tokens []string) bool {
	for i, token := range pattern {
		if i == len(tokens) || token != ">" && token != "*" && token != tokens[i] {
			return false
		}
	}
	return len(tokens) == len(pattern) || pattern[len(pattern)-1] == ">"
}
