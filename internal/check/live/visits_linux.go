package live

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// addressOf returns the address of a host's stand-in.
func (r *replay) addressOf(host policy.Host) netip.Addr {
	if addr, literal := host.Addr(); literal {
		return addr
	} else if addr, given := r.Addresses[host]; given {
		return addr
	} else if host == policy.Localhost {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	// Decide takes a name to lead to some public address that network.deny leaves open.
	var addr netip.Addr
	for _, text := range []string{"192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1"} {
		addr = netip.MustParseAddr(text)
		if said := r.decider.Route(policy.HostOf(addr), 443).Decision; said.Effect != policy.Deny || said.Rule == "" {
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

// decide is Decide, for a trial that may say where names lead.
func (r *replay) decide(a policy.Access) policy.Decision {
	switch _, given := r.Addresses[a.Host]; {
	case given && a.Verb == policy.Connect:
		return r.route(a.Host, a.Port).Decision
	case given && a.Verb == policy.Request:
		decision, _ := r.route(a.Host, a.Port).Request(a.Method, a.URLPath)
		return decision
	}
	return r.decider.Decide(a)
}

// visits returns the connections that try a network access, or says why there are none.
func (r *replay) visits(a policy.Access) (visits []testbed.Visit, why string) {
	server := r.addressOf(a.Host)
	add := func(speak policy.Protocol, requests ...policy.Access) {
		for _, request := range requests {
			visits = append(visits, testbed.Visit{Request: request, Speak: speak, Server: server})
		}
	}
	switch route := r.route(a.Host, a.Port); {
	case server.Is6() && server.IsLinkLocalUnicast() || policy.Classify(server) == policy.UnusableAddress:
		return nil, "no stand-in server can have that address"
	case a.Verb == policy.Request && route.Protocol == policy.NATS:
		return nil, "a NATS server speaks first, and the stand-in for a request does not"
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
			} else if slices.ContainsFunc(route.Rules, func(rule *policy.Egress) bool { return r.carries(rule, a.Name) }) {
				return nil, "the stand-in servers take no login"
			}
		}
	}
	if visits == nil {
		return nil, "nothing that is open to that host speaks HTTP"
	}
	return visits, ""
}

// unasked tells the visits that could show an access without an approval. For a connection
// or a secret, Decide says allow as soon as one rule does not ask, though another may
// ask about each of that rule's requests.
func (r *replay) unasked(a policy.Access) func(testbed.Visit) bool {
	return func(v testbed.Visit) bool {
		decision, rules := r.route(a.Host, v.Request.Port).Request(v.Request.Method, v.Request.URLPath)
		return v.Speak != policy.HTTP || decision.Effect == policy.Allow &&
			(a.Verb != policy.SendSecret || slices.ContainsFunc(rules, func(rule *policy.Egress) bool { return r.carries(rule, a.Name) }))
	}
}

func (r *replay) carries(rule *policy.Egress, secret string) bool {
	return slices.ContainsFunc(r.Policy.SecretsOf(rule), func(s *policy.Secret) bool { return s.Name == secret })
}

// routesTo returns the route to each end of each range of ports that is open to a host.
// A host without any gets its route to port 443.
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

// requests returns a request for each method and path that a route's rules spell.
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
