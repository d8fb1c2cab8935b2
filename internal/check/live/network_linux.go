package live

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// addressOf returns the address of a host's mock server.
func (r *replay) addressOf(host policy.Host) netip.Addr {
	if addr, literal := host.Addr(); literal {
		return addr
	} else if addr, given := r.Addresses[host]; given {
		return addr
	} else if host == policy.Localhost {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	// Decide assumes that a name resolves to a public address that network.deny does not cover.
	var addr netip.Addr
	for _, text := range []string{"192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1"} {
		addr = netip.MustParseAddr(text)
		if r.decider.Route(policy.HostOf(addr), 443).Decision.Cause != policy.CauseNetworkDeny {
			break
		}
	}
	return addr
}

func (r *replay) route(host policy.Host, port uint16) policy.Route {
	route := r.decider.Route(host, port)
	if addr, given := r.Addresses[host]; given {
		return route.Resolved(addr)
	}
	return route
}

// decide is like Decide, but uses the address that the trial gives for a name, if any.
func (r *replay) decide(a policy.Access) policy.Decision {
	switch _, given := r.Addresses[a.Host]; {
	case given && a.Verb == policy.Connect:
		return r.route(a.Host, a.Port).Decision
	case given && a.Verb == policy.Request:
		decision, _ := r.route(a.Host, a.Port).Request(a.Method, a.URLPath)
		return decision
	case given && a.Verb == policy.Publish:
		return r.route(a.Host, a.Port).Publish(a.Name)
	}
	return r.decider.Decide(a)
}

// attempts returns the connections that try a network access, or the reason why there are none.
func (r *replay) attempts(a policy.Access) (attempts []testbed.Attempt, why string) {
	server := r.addressOf(a.Host)
	add := func(protocol policy.Protocol, requests ...policy.Access) {
		for _, request := range requests {
			attempts = append(attempts, testbed.Attempt{Request: request, Protocol: protocol, TLS: request.TLS, Server: server})
		}
	}
	switch route := r.route(a.Host, a.Port); {
	case server.Is6() && server.IsLinkLocalUnicast() || policy.Classify(server) == policy.UnusableAddress:
		return nil, "a mock server cannot have that address"
	case a.Verb == policy.Publish && strings.ContainsAny(a.Name, "\r\n"):
		return nil, "NATS has no way to send a subject that contains a line break"
	case a.Verb == policy.Publish && route.Rules != nil && route.Protocol == policy.HTTP:
		// The proxy cannot see a message inside TLS unless it inspects the connection.
		insideTLS := a
		insideTLS.TLS = true
		add(policy.NATS, insideTLS, a)
	case a.Verb == policy.Publish:
		add(policy.NATS, a)
	case a.Verb == policy.Request && route.Protocol == policy.NATS:
		return nil, "a NATS server sends the first message, and the mock HTTP server does not"
	case a.Verb == policy.Request:
		add(policy.HTTP, a)
	case a.Verb == policy.Connect && route.Rules != nil && route.Protocol != policy.HTTP:
		add(route.Protocol, getRoot(a.Host, a.Port))
	case a.Verb == policy.Connect:
		add(policy.HTTP, r.requests(route)...)
	default:
		for _, route := range r.routesTo(a.Host) {
			if route.Rules == nil || route.Protocol == policy.HTTP || route.Protocol == policy.TCP {
				add(policy.HTTP, r.requests(route)...)
			} else if slices.ContainsFunc(route.Rules, func(rule *policy.Egress) bool { return r.sendsSecret(rule, a.Name) }) {
				return nil, "the mock servers do not support logins"
			}
		}
	}
	if attempts == nil {
		return nil, "no rule for that host allows HTTP"
	}
	return attempts, ""
}

// needsNoApproval returns a predicate for the attempts that could succeed without approval. For a
// connection or a secret, Decide allows as soon as one rule needs no approval, although
// another rule may require approval for each of that rule's requests.
func (r *replay) needsNoApproval(a policy.Access) func(testbed.Attempt) bool {
	return func(attempt testbed.Attempt) bool {
		decision, rules := r.route(a.Host, attempt.Request.Port).Request(attempt.Request.Method, attempt.Request.URLPath)
		return attempt.Protocol != policy.HTTP || decision.Effect == policy.Allow &&
			(a.Verb != policy.SendSecret || slices.ContainsFunc(rules, func(rule *policy.Egress) bool { return r.sendsSecret(rule, a.Name) }))
	}
}

func (r *replay) sendsSecret(rule *policy.Egress, secret string) bool {
	return slices.ContainsFunc(r.Policy.SecretsOf(rule), func(s *policy.Secret) bool { return s.Name == secret })
}

// routesTo returns the routes to the first and last port of each range that is open to a
// host. If there are none, it returns the route to port 443.
func (r *replay) routesTo(host policy.Host) (routes []policy.Route) {
	var ports []uint16
	for _, rule := range r.Policy.Egress {
		for _, span := range rule.Ports {
			ports = append(ports, span.First, span.Last)
		}
	}
	slices.Sort(ports)
	for _, port := range slices.Compact(ports) {
		if route := r.route(host, port); route.Rules != nil {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		routes = append(routes, r.route(host, 443))
	}
	return routes
}

func getRoot(host policy.Host, port uint16) policy.Access {
	return policy.Access{Verb: policy.Request, Method: "GET", TLS: true, Host: host, Port: port, URLPath: "/"}
}

// requests returns a request for each method and path that a route's rules list.
func (r *replay) requests(route policy.Route) (requests []policy.Access) {
	fill := strings.NewReplacer("**", testbed.NewName, "*", testbed.NewName)
	for _, rule := range route.Rules {
		methods, patterns := r.Policy.Methods(rule), rule.Paths
		if methods == nil {
			methods = []policy.Method{"GET", "DELETE"}
		}
		if patterns == nil {
			patterns = []policy.URLPattern{"/", "/*", "/*/*", "/*/*/*"}
		}
		for _, method := range methods {
			for _, pattern := range patterns {
				request := getRoot(route.Host, route.Port)
				request.Method, request.URLPath = method, fill.Replace(string(pattern))
				if !slices.Contains(requests, request) {
					requests = append(requests, request)
				}
			}
		}
	}
	if requests == nil {
		return []policy.Access{getRoot(route.Host, route.Port)}
	}
	return requests
}
