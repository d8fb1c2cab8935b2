package policy

import (
	"net/url"
	"slices"
	"strings"
)

// requests tries each method on each kind of path that a new rule grants.
func (t trafficSearch) requests() (gained bool) {
	methods, other := t.methods()
	t.before, t.after, t.removedApprovals = t.before.indexed(), t.after.indexed(), t.findRemovedApprovals()
	longest := 1
	for _, route := range []Route{t.before, t.after} {
		for _, entry := range route.entries {
			if entry.rule.Paths != nil {
				longest = max(longest, entry.urls().longest+1)
			}
			if route.requests != nil {
				// The index is built for each route.
				t.spend(len(entry.rule.Paths))
			}
		}
	}
	for _, method := range methods {
		if !t.spend(1) {
			break
		}
		known := t.allowedWithoutApproval(method)
		for _, i := range t.after.granting(method) {
			entry := t.after.entries[i]
			if !t.spend(1) || entry.approvalOnly {
				continue
			}
			label := string(method)
			if method == other {
				label = "any other method"
			}
			gained = t.paths(entry, method, label, longest, known) || gained
		}
	}
	t.webSocket()
	return gained
}

// allowedWithoutApproval returns the patterns on which the old route allows a method. It
// returns none if the old route requires an approval that the new one does not. The empty
// pattern represents a rule without paths.
func (t trafficSearch) allowedWithoutApproval(method Method) map[URLPattern]bool {
	if t.removedApprovals.lookups(method) > 0 {
		return nil
	}
	known := map[URLPattern]bool{}
	for _, i := range t.before.granting(method) {
		switch old := t.before.entries[i]; {
		case !t.spend(1 + len(old.rule.Paths)):
		case old.rule.Approve:
		case old.rule.Paths == nil:
			known[""] = true
		default:
			for _, pattern := range old.rule.Paths {
				known[pattern] = true
			}
		}
	}
	return known
}

// methods lists the methods that some rule names, followed by one that represents all
// others.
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

func (t trafficSearch) paths(entry egressHost, method Method, label string, longest int, known map[URLPattern]bool) (gained bool) {
	patterns := entry.rule.Paths
	if patterns == nil {
		patterns = []URLPattern{"/**"}
	}
	for _, pattern := range patterns {
		if known[""] || known[pattern] && entry.rule.Paths != nil || t.steps < 0 {
			continue
		}
		try := func(escaped string) bool {
			t.spend((t.before.lookups(method) + t.after.lookups(method)) * len(escaped))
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
		for _, segments := range t.classesOf(pattern, entry) {
			found = t.instances(segments, longest, func(names []string) bool { return try(escapePath(names)) }) || found
		}
		// An ambiguous path is allowed only by a rule without paths.
		if !found && entry.rule.Paths == nil {
			try("//")
		}
	}
	return gained
}

// classesOf returns a pattern's interpretations, and their intersections with the paths
// for which only the old route requires approval.
func (t trafficSearch) classesOf(pattern URLPattern, entry egressHost) [][]string {
	own, _ := interpretations(string(pattern))
	kinds := own
	for _, old := range t.removedApprovals.entries {
		if entry.rule.Approve || !t.spend(1) {
			break
		}
		for _, asked := range old.rule.Paths {
			others, _ := interpretations(string(asked))
			for _, other := range others {
				for _, interpretation := range own {
					kinds = append(slices.Clip(kinds), intersect(t.search, interpretation, other, "**", t.intersectSegments)...)
				}
			}
		}
	}
	return kinds
}

func (t trafficSearch) findRemovedApprovals() Route {
	kept := map[int]bool{}
	for _, entry := range t.after.entries {
		kept[t.kinds[entry.rule]] = true
	}
	removed := slices.DeleteFunc(slices.Clone(t.before.entries), func(e egressHost) bool { return !e.rule.Approve || kept[t.kinds[e.rule]] })
	return Route{decider: t.before.decider, entries: removed}.indexed()
}

// intersectSegments is intersectStars for URL segments, where two stars must not become
// **.
func (s *search) intersectSegments(a, b string) []string {
	names := s.intersectStars(a, b)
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
