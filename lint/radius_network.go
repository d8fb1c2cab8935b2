package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// shownRules is how many egress rules get a line of their own.
const shownRules = 4

// byRule groups the outlets by their rule, those with the worst finding first.
func (s *sketch) byRule() [][]outlet {
	var groups [][]outlet
	for start := 0; start < len(s.outlets); {
		end := start + 1
		for end < len(s.outlets) && s.outlets[end].rule == s.outlets[start].rule {
			end++
		}
		groups, start = append(groups, s.worstFirst(s.outlets[start:end])), end
	}
	slices.SortStableFunc(groups, func(a, b []outlet) int { return int(s.worst[b[0].Origin]) - int(s.worst[a[0].Origin]) })
	return groups
}

func (s *sketch) worstFirst(outlets []outlet) []outlet {
	outlets = slices.Clone(outlets)
	slices.SortStableFunc(outlets, func(a, b outlet) int { return int(s.worst[b.Origin]) - int(s.worst[a.Origin]) })
	return outlets
}

func (s *sketch) network() {
	groups := s.byRule()
	for _, group := range groups[:min(len(groups), shownRules)] {
		o := group[0]
		s.can(Network, s.egressText(o, some(describe(group, outlet.String), 3)), s.request(o, o.connect(o.host).Port))
	}
	if len(groups) > shownRules {
		rest := slices.Concat(groups[shownRules:]...)
		s.can(Network, "also reach "+some(describe(rest, outlet.String), 2), rest[0].connect(rest[0].host))
	}
	sockets, listens := s.granting(policy.MayConnect), s.policy.Network.Listen
	if len(sockets) > 0 {
		s.can(Network, "connect to the host's socket "+some(s.pathNames(sockets), 3), s.witness(policy.ConnectUnix, sockets[0]))
	}
	if len(listens) > 0 {
		ports := describe(listens, func(l policy.ListenRule) string { return strconv.Itoa(int(l.Port)) })
		s.can(Network, "serve port "+some(ports, 4)+" on the host's loopback", policy.Access{Verb: policy.Listen, Port: listens[0].Port})
	}
	s.networkLimits(len(sockets)+len(listens) > 0)
}

func (s *sketch) networkLimits(local bool) {
	some := func(test func(outlet) bool) bool { return slices.ContainsFunc(s.outlets, test) }
	elsewhere := []policy.Access{connect("example.org", 443), connect("unlisted.test", 443)}
	switch {
	case len(s.outlets) == 0 && !local:
		s.cannot(Network, "use the network, or look up a name", elsewhere...)
		return
	case !some(func(o outlet) bool { return o.Pattern == policy.AnyHost }):
		s.cannot(Network, "connect to any "+other(len(s.outlets) > 0)+"host or port", elsewhere...)
	case !some(func(o outlet) bool { return o.rule.Private || o.class() != policy.PublicAddress }):
		s.cannot(Network, "reach private networks, the host's loopback or cloud metadata", connect("10.0.0.1", s.outlets[0].rule.Ports[0].First))
	}
	s.note("What a granted server does for the workload is outside the sandbox.")
}

func (s *sketch) egressText(o outlet, hosts string) string {
	rule := o.rule
	if standard, _ := rule.Protocol.DefaultPort(); len(rule.Ports) != 1 || rule.Ports[0] != (policy.PortRange{First: standard, Last: standard}) {
		hosts += " on port " + some(describe(rule.Ports, policy.PortRange.String), 3)
	}
	text := "send anything to " + hosts + " over TCP"
	switch rule.Protocol {
	case policy.HTTP:
		text = s.httpText(o, hosts)
	case policy.Postgres:
		if text = "query and change the database at " + hosts; !s.policy.Has(policy.DatabaseWrite) {
			text = "query the database at " + hosts + "; it is the database role that keeps data unchanged"
		}
	case policy.Redis:
		text = "read and change the cache at " + hosts
	case policy.NATS:
		if text = "publish to any subject at " + hosts; rule.Subjects != nil {
			text = "publish to " + some(rule.Subjects, 2) + " at " + hosts
		}
	}
	if rule.Private {
		text += ", also at a private address"
	}
	if rule.Approve {
		text += ", if a person approves"
	}
	return text
}

func (s *sketch) httpText(o outlet, hosts string) string {
	methods := s.policy.Methods(o.rule)
	if !s.policy.Inspects(o.rule) && (o.host == "" || !s.Route(o.host, o.connect(o.host).Port).Inspected) {
		return "open a tunnel to " + hosts + ", and send anything through it"
	}
	text := fmt.Sprintf("send %s to %s", methodNames(methods), hosts)
	if o.rule.Paths != nil {
		text += " at " + some(describe(o.rule.Paths, func(p policy.URLPattern) string { return string(p) }), 2)
	}
	if methods != nil && !slices.ContainsFunc(methods, func(m policy.Method) bool { return !m.ReadOnly() }) {
		text += "; even a " + string(methods[0]) + " carries data out in its URL"
	}
	return text
}

func methodNames(methods []policy.Method) string {
	if methods == nil {
		return "any request"
	}
	return some(describe(methods, func(m policy.Method) string { return string(m) }), 4)
}

// manner says in a word or two what a rule lets through.
func (s *sketch) manner(rule *policy.Egress) string {
	if rule.Protocol != policy.HTTP {
		return strings.ToLower(string(rule.Protocol))
	}
	return methodNames(s.policy.Methods(rule))
}
