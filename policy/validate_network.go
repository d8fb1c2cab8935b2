package policy

import (
	"fmt"
	"slices"
	"strings"
)

func (v *validation) checkNetwork() {
	unique(v, "egress", v.Egress, func(e Egress) (string, Origin) { return e.Name, e.Origin })
	for i := range v.Egress {
		v.checkEgress(&v.Egress[i])
	}
	v.checkProtocols()
	for _, host := range v.Network.Deny {
		v.checkHost(host)
	}
	for _, socket := range v.Network.Sockets {
		v.need(socket.Origin, named("network.sockets"), NetworkWrite)
		v.checkLiteral("network.sockets", socket.Path, socket.Origin)
	}
	v.checkListen()
}

func (v *validation) checkHost(host HostRule) {
	if clean, err := ParseHostPattern(string(host.Pattern)); err != nil {
		v.invalid(host.Origin, "%v", err)
	} else if clean != host.Pattern {
		v.invalid(host.Origin, "host %q is not canonical; write %q", host.Pattern, clean)
	}
}

func (v *validation) checkEgress(e *Egress) {
	for _, host := range e.Hosts {
		v.checkHost(host)
		prefix, ok := host.Pattern.Prefix()
		if ok && Classify(prefix.Addr()) == LoopbackAddress && (prefix.Addr().Is6() || prefix.Bits() >= 8) {
			v.invalid(host.Origin, "%q is the sandbox's own loopback, which always works and never leaves the sandbox; write \"localhost\" for the host's", host.Pattern)
		}
	}
	for _, ports := range e.Ports {
		if ports.First == 0 || ports.First > ports.Last {
			v.invalid(e.Origin, "%s has the empty port range %s", e, ports)
		}
	}
	if e.Protocol != HTTP && (e.Methods != nil || e.Paths != nil) {
		v.invalid(e.Origin, "%s has protocol %q, and methods and paths are for protocol \"http\"", e, e.Protocol)
	}
	if e.Protocol != NATS && e.Subjects != nil {
		v.invalid(e.Origin, "%s has protocol %q, and subjects is for protocol \"nats\"", e, e.Protocol)
	}
	for _, pattern := range e.Paths {
		if slices.ContainsFunc(segments(string(pattern)), func(s string) bool { return s != "**" && strings.Contains(s, "**") }) {
			v.invalid(e.Origin, "URL path %q: ** matches whole segments, so it needs a / on each side; write %q", pattern, wholeStars(string(pattern)))
		}
	}
	for _, subject := range e.Subjects {
		if !isSubjectPattern(subject) {
			v.invalid(e.Origin, "%q is not a NATS subject: tokens joined by dots, where * matches one token and a final > matches the rest", subject)
		} else if isReservedSubject(subject) {
			v.invalid(e.Origin, "%q belongs to the NATS server's own API, and protocol \"nats\" only publishes; a rule with protocol \"tcp\", its ports and no subjects allows anything", subject)
		}
	}
	if !e.Empty() {
		v.checkEgressCapability(e)
	}
}

func (v *validation) checkEgressCapability(e *Egress) {
	withProtocol := func() string { return fmt.Sprintf("%s, with protocol %q,", e, e.Protocol) }
	switch e.Protocol {
	case HTTP:
		if i := slices.IndexFunc(e.Methods, func(m Method) bool { return !m.ReadOnly() }); i >= 0 {
			v.need(e.Origin, func() string { return fmt.Sprintf("%s, with method %s,", e, e.Methods[i]) }, NetworkWrite)
		} else {
			v.need(e.Origin, e.String, NetworkRead, NetworkWrite)
		}
	case TCP:
		v.need(e.Origin, withProtocol, NetworkWrite)
	case Postgres:
		v.need(e.Origin, withProtocol, DatabaseRead, DatabaseWrite)
	case Redis:
		v.need(e.Origin, withProtocol, CacheAccess)
	case NATS:
		v.need(e.Origin, withProtocol, QueuePublish)
	default:
		v.invalid(e.Origin, "%s has the unknown protocol %q", e, e.Protocol)
	}
}

func (v *validation) checkListen() {
	if len(v.Network.Listen) == 0 {
		return
	}
	var toHost []*Egress
	for i := range v.Egress {
		if e := &v.Egress[i]; !e.Empty() && slices.ContainsFunc(e.Hosts, func(h HostRule) bool { return h.Pattern == HostPattern(Localhost) }) {
			toHost = append(toHost, e)
		}
	}
	granted := portsOf(toHost)
	for _, listen := range v.Network.Listen {
		v.need(listen.Origin, named("network.listen"), NetworkWrite)
		if listen.Port == 0 {
			v.invalid(listen.Origin, "network.listen takes ports from 1 to 65535")
		} else if e := granted.overlap(PortRange{listen.Port, listen.Port}); e != nil {
			v.invalid(listen.Origin, "port %d is in network.listen, and %s (%s) also grants it on the host's localhost; a port can be forwarded only one way", listen.Port, e, e.Origin)
		}
	}
}
