package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// byRule groups the egress hosts by rule. Groups with the most severe findings come first.
func (r *radiusBuilder) byRule() [][]egressHost {
	var groups [][]egressHost
	for start := 0; start < len(r.egressHosts); {
		end := start + 1
		for end < len(r.egressHosts) && r.egressHosts[end].rule == r.egressHosts[start].rule {
			end++
		}
		groups, start = append(groups, r.worstFirst(r.egressHosts[start:end])), end
	}
	slices.SortStableFunc(groups, func(a, b []egressHost) int {
		return int(r.worstSeverity[b[0].Origin]) - int(r.worstSeverity[a[0].Origin])
	})
	return groups
}

func (r *radiusBuilder) worstFirst(egressHosts []egressHost) []egressHost {
	egressHosts = slices.Clone(egressHosts)
	slices.SortStableFunc(egressHosts, func(a, b egressHost) int { return int(r.worstSeverity[b.Origin]) - int(r.worstSeverity[a.Origin]) })
	return egressHosts
}

func (r *radiusBuilder) network() {
	sockets, listens := r.grantsWith(policy.MayConnect), r.policy.Network.Listen
	if len(sockets) > 0 {
		r.can(Network, "connect to the host's socket "+r.joinAnd(r.pathNames(sockets), 3), r.witness(policy.ConnectUnix, sockets[0]))
	}
	if len(listens) > 0 {
		ports := distinct(listens, func(l policy.ListenRule) string { return strconv.Itoa(int(l.Port)) })
		r.can(Network, "serve port "+r.joinAnd(ports, 4)+" on the host's loopback", policy.Access{Verb: policy.Listen, Port: listens[0].Port})
	}
	for _, group := range r.byRule() {
		h := group[0]
		r.can(Network, r.egressText(h, r.joinAnd(distinct(group, egressHost.String), 3)), r.request(h, h.connect(h.host).Port))
	}
	r.networkLimits(len(sockets)+len(listens) > 0)
}

func (r *radiusBuilder) networkLimits(local bool) {
	anyEntry := func(test func(egressHost) bool) bool { return slices.ContainsFunc(r.egressHosts, test) }
	elsewhere := []policy.Access{connect("example.org", 443), connect("unlisted.test", 443)}
	switch {
	case len(r.egressHosts) == 0 && !local:
		r.cannot(Network, "use the network or resolve a host name", elsewhere...)
		return
	case !anyEntry(func(h egressHost) bool { return h.Pattern == policy.AnyHost }):
		r.cannot(Network, "connect to any "+otherIf(len(r.egressHosts) > 0)+"host or port", elsewhere...)
	case !anyEntry(func(h egressHost) bool { return h.rule.Private || h.class() != policy.PublicAddress }):
		r.cannot(Network, "reach private networks, the host's loopback or cloud metadata", connect("10.0.0.1", r.egressHosts[0].rule.Ports[0].First))
	}
	r.note("The sandbox does not control what a granted server does on the workload's behalf.")
}

func (r *radiusBuilder) egressText(h egressHost, hosts string) string {
	rule := h.rule
	if standard, _ := rule.Protocol.DefaultPort(); len(rule.Ports) != 1 || rule.Ports[0] != (policy.PortRange{First: standard, Last: standard}) {
		hosts += " on port " + r.joinAnd(distinct(rule.Ports, policy.PortRange.String), 3)
	}
	text := "send anything to " + hosts + " over TCP"
	switch rule.Protocol {
	case policy.HTTP:
		text = r.httpText(h, hosts)
	case policy.Postgres:
		if text = "query and change the database at " + hosts; !r.policy.Has(policy.DatabaseWrite) {
			text = "query the database at " + hosts + "; only the database role prevents changes"
		}
	case policy.Redis:
		text = "read and change the cache at " + hosts
	case policy.NATS:
		if text = "publish to any subject at " + hosts; rule.Subjects != nil {
			text = "publish to " + r.joinAnd(rule.Subjects, 2) + " at " + hosts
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

func (r *radiusBuilder) httpText(h egressHost, hosts string) string {
	methods := r.policy.Methods(h.rule)
	if h.host == "" && !r.policy.Inspects(h.rule) || h.host != "" && !r.Route(h.host, h.connect(h.host).Port).Inspected {
		return "open a tunnel to " + hosts + ", and send anything through it"
	}
	text := fmt.Sprintf("send %s to %s", r.methodNames(methods), hosts)
	if h.rule.Paths != nil {
		text += " at " + r.joinAnd(distinct(h.rule.Paths, func(p policy.URLPattern) string { return string(p) }), 2)
	}
	if methods != nil && !slices.ContainsFunc(methods, func(m policy.Method) bool { return !m.ReadOnly() }) {
		text += "; even a " + string(methods[0]) + " can carry data out in its URL"
		if slices.Contains(methods, "GET") && r.policy.Has(policy.NetworkWrite) {
			text += ", and network_write lets a GET open a WebSocket"
		}
	}
	return text
}

func (r *radiusBuilder) methodNames(methods []policy.Method) string {
	if methods == nil {
		return "any request"
	}
	return r.joinAnd(distinct(methods, func(m policy.Method) string { return string(m) }), 4)
}

// trafficSummary describes in a few words the traffic that a rule allows.
func (r *radiusBuilder) trafficSummary(rule *policy.Egress) string {
	if rule.Protocol != policy.HTTP {
		return strings.ToLower(string(rule.Protocol))
	}
	return r.methodNames(r.policy.Methods(rule))
}
