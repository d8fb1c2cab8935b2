package deno

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/addresses"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// maxListedPorts is the widest range that is listed port by port. Deno has no port ranges.
const maxListedPorts = 256

var everyPort = policy.PortRange{First: 1, Last: 65535}

// network adds the network flags, and reports whether any egress is allowed.
func (c *command) network() (bool, error) {
	egress := c.Egress(false)
	egress.Widen(export.Ports, "Deno has no port ranges, so a wide range opens every port", func(rule *policy.Egress) {
		if slices.ContainsFunc(rule.Ports, func(r policy.PortRange) bool { return r.Last-r.First >= maxListedPorts }) {
			rule.Ports = []policy.PortRange{everyPort}
		}
	})
	egress.Widen(export.Names, "in Deno a wildcard also matches the domain itself", func(rule *policy.Egress) {
		for _, host := range rule.Hosts {
			if domain, ok := host.Pattern.Domain(); ok {
				rule.Hosts = append(slices.Clip(rule.Hosts), policy.HostRule{Pattern: policy.HostPattern(domain), Origin: host.Origin})
			}
		}
	})
	allowed, unbounded := c.names(egress.Policy)
	if unbounded {
		const why = "in Deno, * allows the whole network"
		c.flags = append(c.flags, "--allow-net")
		c.NetworkUnrestricted(why)
		c.GapIfDenied(export.Localhost, why, policy.Origin{}, gaps.Accesses("connect localhost:22", "connect 127.0.0.2:22")...)
		c.Gap(export.Listen, why, policy.Origin{}, "listen on any port")
		c.Gap(export.Sockets, why, policy.Origin{}, "connect to any socket in a writable directory")
	} else {
		own, err := c.sockets()
		if err != nil {
			return false, err
		}
		c.list("--allow-net", slices.Concat(allowed, c.addresses(egress.Policy), own))
	}
	if egress.Open() {
		c.list("--deny-net", c.blocked(egress.Policy))
		c.Gap(export.Protocols, "Deno's permission covers a host and port, for any protocol", policy.Origin{}, "send UDP to any open address")
	}
	return egress.Open(), nil
}

func endpoints(host string, ports []policy.PortRange) (list []string) {
	for _, r := range ports {
		if r == everyPort {
			endpoint, _ := strings.CutSuffix(net.JoinHostPort(host, ""), ":")
			return []string{endpoint}
		}
		for port := int(r.First); port <= int(r.Last); port++ {
			list = append(list, net.JoinHostPort(host, fmt.Sprint(port)))
		}
	}
	return list
}

// names lists the granted names with their ports. unbounded is true if a rule grants every host.
func (c *command) names(p *policy.Policy) (allowed []string, unbounded bool) {
	decider := p.Decider(c.Layout)
	for _, rule := range p.Egress {
		for _, host := range rule.Hosts {
			name := policy.Host(host.Pattern)
			if _, address := host.Pattern.Prefix(); address || decider.Route(name, rule.Ports[0].First).Decision.Effect == policy.Deny {
				continue
			}
			unbounded = unbounded || host.Pattern == policy.AnyHost
			allowed = append(allowed, endpoints(string(name), rule.Ports)...)
			if name == policy.Localhost {
				allowed = slices.Concat(allowed, endpoints("127.0.0.1", rule.Ports), endpoints("::1", rule.Ports))
				c.GapIfDenied(export.Listen, "one permission covers both connecting and listening", host.Origin, policy.Access{Verb: policy.Listen, Port: rule.Ports[0].First})
				continue
			}
			connect := policy.Access{Verb: policy.Connect, Host: policy.Host(strings.Replace(string(name), "*", gaps.Example, 1)), Port: rule.Ports[0].First}
			c.Gap(export.Addresses, "a granted name may resolve to any address", host.Origin, connect.String()+" at fd00:ec2::254")
			if _, wild := host.Pattern.Domain(); wild {
				c.Gap(export.DNS, "a real resolver forwards every lookup in the domain, and a name can carry data", host.Origin, "look up "+string(connect.Host))
			}
		}
	}
	return allowed, unbounded
}

// addresses lists the granted addresses that network.deny does not cover.
func (c *command) addresses(p *policy.Policy) (allowed []string) {
	for _, opening := range addresses.Open(p) {
		for _, prefix := range opening.Addresses.Prefixes() {
			if prefix.IsSingleIP() {
				allowed = append(allowed, endpoints(prefix.Addr().String(), opening.Ports)...)
			} else if opening.IPv4 {
				allowed = append(allowed, endpoints(prefix.String(), opening.Ports)...)
			} else {
				c.Loss(export.Addresses, "Deno has no IPv6 address ranges", policy.Origin{}, "connect to "+prefix.String())
			}
		}
	}
	return allowed
}

// sockets lists the ports to listen on, and the Unix sockets.
func (c *command) sockets() (allowed []string, err error) {
	for _, rule := range c.Policy.Network.Listen {
		port := []policy.PortRange{{First: rule.Port, Last: rule.Port}}
		allowed = slices.Concat(allowed, endpoints("localhost", port), endpoints("127.0.0.1", port), endpoints("::1", port))
		c.GapIfDenied(export.Localhost, "one permission covers both connecting and listening", rule.Origin, policy.Access{Verb: policy.Connect, Host: policy.Localhost, Port: rule.Port})
	}
	for _, rule := range c.Policy.Network.Sockets {
		if abs := c.Layout.Resolve(rule.Path); !c.Denies(policy.Access{Verb: policy.ConnectUnix, Path: rule.Path}) {
			allowed, err = append(allowed, "unix:"+abs), cmp.Or(err, gaps.CheckEncodable(abs, "a Deno flag", ","))
		}
	}
	return allowed, err
}

// blocked converts network.deny. In Deno an allow with a port overrides a deny without
// one, so each entry is also written with the ports of the egress rules.
func (c *command) blocked(p *policy.Policy) (denied []string) {
	var ports []policy.PortRange
	for _, rule := range p.Egress {
		ports = append(ports, slices.DeleteFunc(slices.Clone(rule.Ports), func(r policy.PortRange) bool { return r == everyPort })...)
	}
	for _, host := range p.Network.Deny {
		name := string(host.Pattern)
		prefix, address := host.Pattern.Prefix()
		switch domain, wild := host.Pattern.Domain(); {
		case host.Pattern == policy.AnyHost, address && !prefix.IsSingleIP() && !prefix.Addr().Is4():
			// Such addresses are not in the allowed list, and a name that resolves to one
			// is already recorded as a gap.
			continue
		case wild:
			c.LossIfAllowed(export.Names, "in Deno a wildcard also matches the domain itself", host.Origin, firstConnection(p, domain))
		}
		denied = slices.Concat(denied, endpoints(name, []policy.PortRange{everyPort}), endpoints(name, ports))
	}
	return denied
}

func firstConnection(p *policy.Policy, name string) policy.Access {
	a, decider := policy.Access{Verb: policy.Connect, Host: policy.Host(name)}, p.Decider(policy.AssumedLayout())
	for _, rule := range p.Egress {
		if a.Port = rule.Ports[0].First; decider.Decide(a).Effect == policy.Allow {
			break
		}
	}
	return a
}
