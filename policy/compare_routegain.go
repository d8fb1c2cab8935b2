package policy

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
)

// routeGain collects the traffic that one cause allows.
type routeGain struct {
	routeCause
	search *search
	origin Origin
	// all means that the whole rule is gained. Otherwise actions and targets are the gained
	// methods and paths, or the gained subjects.
	all              bool
	actions, targets map[string]bool
	access           Access
	qualifier        string
}

func (n *networkSearch) gainFor(cause routeCause, entry egressHost) *routeGain {
	if n.found[cause] == nil {
		n.found[cause] = &routeGain{routeCause: cause, search: n.search, origin: entry.host.Origin}
	}
	return n.found[cause]
}

// witness keeps the first example, unless a later one needs no qualifier.
func (g *routeGain) witness(a Access, qualifier string) {
	if g.access.Verb == "" || qualifier == "" && g.qualifier != "" {
		g.access, g.qualifier = a, qualifier
	}
}

func (g *routeGain) whole(a Access, qualifier string) {
	g.all = true
	g.witness(a, qualifier)
}

func (g *routeGain) part(action, target string, a Access, qualifier string) {
	if g.actions == nil {
		g.actions, g.targets = map[string]bool{}, map[string]bool{}
	}
	g.actions[action], g.targets[target] = true, true
	g.witness(a, qualifier)
}

func (g *routeGain) change() Change {
	change := Change{Area: AreaNetwork, Text: g.text(), Origin: g.origin}
	a := g.access
	if g.kind == routeSecret || g.kind == routePrivateSecret {
		change.Area = AreaSecrets
	}
	// A witness without a qualifier was checked on the same routes that Decide uses.
	if g.qualifier == "" {
		change.Access = &a
	} else {
		change.Witness = strings.TrimSpace(a.String() + " " + g.qualifier)
	}
	return change
}

func (g *routeGain) text() string {
	switch g.kind {
	case routeUnblocked:
		return fmt.Sprintf("reach what network.deny %q blocks", g.name)
	case routeWebSocket:
		return "open a WebSocket where it can send requests"
	case routeDatabaseWrite:
		return "write to the databases that it can reach"
	}
	place := net.JoinHostPort(string(g.host), g.ports.String())
	if g.kind == routeTunnel {
		return "reach " + place + " through a tunnel that is not inspected"
	}
	text := g.traffic(place)
	switch g.kind {
	case routeWithoutApproval:
		return text + " without approval"
	case routePrivate:
		text += " when the name leads to a private address"
	case routeSecret:
		text += " with the secret " + g.name
	case routePrivateSecret:
		text += " with the secret " + g.name + " when the name leads to a private address"
	}
	if g.rule.Approve {
		text += ", once approved"
	}
	return text
}

func (g *routeGain) traffic(place string) string {
	p, rule := g.search.new.policy, g.rule
	actions, targets := slices.Sorted(maps.Keys(g.actions)), slices.Sorted(maps.Keys(g.targets))
	if g.all {
		actions, targets = sortedText(p.Methods(rule)), append(sortedText(rule.Paths), sortedText(rule.Subjects)...)
	}
	switch {
	case rule.Protocol == TCP:
		return "send anything to " + place
	case rule.Protocol == Postgres && p.Has(DatabaseWrite):
		return "read and write the database at " + place
	case rule.Protocol == Postgres:
		return "read the database at " + place
	case rule.Protocol == Redis:
		return "use the cache at " + place
	case rule.Protocol == NATS && rule.Subjects == nil:
		return "publish to any subject at " + place
	case rule.Protocol == NATS:
		return "publish to " + joinWithAnd(targets) + " at " + place
	}
	if len(actions) == 0 || slices.Contains(actions, "any other method") {
		actions = []string{"any request"}
	} else if g.all && slices.Contains(actions, "GET") && p.Has(NetworkWrite) {
		actions = append(actions, "WebSocket traffic")
	}
	if rule.Paths != nil {
		place += " at " + joinWithAnd(targets)
	}
	return "send " + joinWithAnd(actions) + " to " + place
}

func sortedText[T ~string](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
