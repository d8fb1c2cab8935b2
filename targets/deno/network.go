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
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// mostPorts is the widest range that is spelt out port by port, as Deno has no ranges.
const mostPorts = 256

var everyPort = policy.PortRange{First: 1, Last: 65535}

// network reports whether anything can connect.
func (c *command) network() (bool, error) {
	egress := c.Egress(false)
	egress.Widen(export.Ports, "Deno has no ranges of ports, so a wide one opens them all", func(rule *policy.Egress) {
		if slices.ContainsFunc(rule.Ports, func(r policy.PortRange) bool { return r.Last-r.First >= mostPorts }) {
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
		const why = "Deno's * is the whole network"
		c.flags = append(c.flags, "--allow-net")
		c.Unbounded(why)
		c.Allows(export.Localhost, why, policy.Origin{}, ledger.Accesses("connect localhost:22", "connect 127.0.0.2:22")...)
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
		c.Gap(export.Protocols, "Deno's permission is for a place, whatever is done there", policy.Origin{}, "send UDP to any open address")
	}
	return egress.Open(), nil
}

func places(host string, ports []policy.PortRange) (list []string) {
	for _, r := range ports {
		if r == everyPort {
			place, _ := strings.CutSuffix(net.JoinHostPort(host, ""), ":")
			return []string{place}
		}
		for port := int(r.First); port <= int(r.Last); port++ {
			list = append(list, net.JoinHostPort(host, fmt.Sprint(port)))
		}
	}
	return list
}

// names lists the granted names with their ports, unless some rule grants them all.
func (c *command) names(p *policy.Policy) (allowed []string, unbounded bool) {
	decider := p.Decider(c.Layout)
	for _, rule := range p.Egress {
		for _, host := range rule.Hosts {
			name := policy.Host(host.Pattern)
			if _, address := host.Pattern.Prefix(); address || decider.Route(name, rule.Ports[0].First).Decision.Effect == policy.Deny {
				continue
			}
			unbounded = unbounded || host.Pattern == policy.AnyHost
			allowed = append(allowed, places(string(name), rule.Ports)...)
			if name == policy.Localhost {
				allowed = slices.Concat(allowed, places("127.0.0.1", rule.Ports), places("::1", rule.Ports))
				c.Allows(export.Listen, "one permission is to connect and to listen", host.Origin, policy.Access{Verb: policy.Listen, Port: rule.Ports[0].First})
				continue
			}
			connect := policy.Access{Verb: policy.Connect, Host: policy.Host(strings.Replace(string(name), "*", ledger.Example, 1)), Port: rule.Ports[0].First}
			c.Gap(export.Addresses, "a granted name may lead to any address", host.Origin, connect.String()+" at fd00:ec2::254")
			if _, wild := host.Pattern.Domain(); wild {
				c.Gap(export.DNS, "a real resolver forwards every lookup in the domain, and a name can carry data", host.Origin, "look up "+string(connect.Host))
			}
		}
	}
	return allowed, unbounded
}

// addresses lists the granted addresses, less what network.deny covers.
func (c *command) addresses(p *policy.Policy) (allowed []string) {
	for _, opening := range addresses.Open(p) {
		for _, prefix := range opening.Addresses.Prefixes() {
			if prefix.IsSingleIP() {
				allowed = append(allowed, places(prefix.Addr().String(), opening.Ports)...)
			} else if opening.IPv4 {
				allowed = append(allowed, places(prefix.String(), opening.Ports)...)
			} else {
				c.Loss(export.Addresses, "Deno has no ranges of IPv6 addresses", policy.Origin{}, "connect to "+prefix.String())
			}
		}
	}
	return allowed
}

// sockets lists the ports to listen on, and the Unix sockets.
func (c *command) sockets() (allowed []string, err error) {
	for _, rule := range c.Policy.Network.Listen {
		port := []policy.PortRange{{First: rule.Port, Last: rule.Port}}
		allowed = slices.Concat(allowed, places("localhost", port), places("127.0.0.1", port), places("::1", port))
		c.Allows(export.Localhost, "one permission is to connect and to listen", rule.Origin, policy.Access{Verb: policy.Connect, Host: policy.Localhost, Port: rule.Port})
	}
	for _, rule := range c.Policy.Network.Sockets {
		if abs := c.Layout.Resolve(rule.Path); !c.Denies(policy.Access{Verb: policy.ConnectUnix, Path: rule.Path}) {
			allowed, err = append(allowed, "unix:"+abs), cmp.Or(err, ledger.Unspellable(abs, "a flag of Deno", ","))
		}
	}
	return allowed, err
}

// blocked spells network.deny. An allow with a port beats a deny without one, so
// each entry is also written with the ports of the rules.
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
			// Such addresses are not in the allowed list, and the gaps cover a name that leads there.
			continue
		case wild:
			c.Refuses(export.Names, "in Deno a wildcard also matches the domain itself", host.Origin, firstConnection(p, domain))
		}
		denied = slices.Concat(denied, places(name, []policy.PortRange{everyPort}), places(name, ports))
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
