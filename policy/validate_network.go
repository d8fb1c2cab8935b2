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
		v.fault(host.Origin, "%v", err)
	} else if clean != host.Pattern {
		v.fault(host.Origin, "host %q is not canonical; write %q", host.Pattern, clean)
	}
}

func (v *validation) checkEgress(e *Egress) {
	for _, host := range e.Hosts {
		v.checkHost(host)
		prefix, ok := host.Pattern.Prefix()
		if ok && Classify(prefix.Addr()) == LoopbackAddress && (prefix.Addr().Is6() || prefix.Bits() >= 8) {
			v.fault(host.Origin, "%q is the sandbox's own loopback, which always works and never leads out; write \"localhost\" for the host's", host.Pattern)
		}
	}
	for _, ports := range e.Ports {
		if ports.First == 0 || ports.First > ports.Last {
			v.fault(e.Origin, "%s has the empty port range %s", e, ports)
		}
	}
	if e.Protocol != HTTP && (e.Methods != nil || e.Paths != nil) {
		v.fault(e.Origin, "%s speaks %s, and methods and paths are for protocol \"http\"", e, e.Protocol)
	}
	if e.Protocol != NATS && e.Subjects != nil {
		v.fault(e.Origin, "%s speaks %s, and subjects is for protocol \"nats\"", e, e.Protocol)
	}
	for _, pattern := range e.Paths {
		if slices.ContainsFunc(segments(string(pattern)), func(s string) bool { return s != "**" && strings.Contains(s, "**") }) {
			v.fault(e.Origin, "URL path %q: ** stands for whole segments, as in \"/v1/**\"; within a segment write one *", pattern)
		}
	}
	for _, subject := range e.Subjects {
		if !isSubjectPattern(subject) {
			v.fault(e.Origin, "%q is not a NATS subject: tokens joined by dots, where * stands for one token and a final > for the rest", subject)
		} else if isReservedSubject(subject) {
			v.fault(e.Origin, "%q belongs to the NATS server's own API, and protocol \"nats\" only publishes; protocol \"tcp\" allows anything", subject)
		}
	}
	if !e.Empty() {
		v.checkEgressCapability(e)
	}
}

func (v *validation) checkEgressCapability(e *Egress) {
	speaking := func() string { return fmt.Sprintf("%s, with protocol %q,", e, e.Protocol) }
	switch e.Protocol {
	case HTTP:
		if i := slices.IndexFunc(e.Methods, func(m Method) bool { return !m.ReadOnly() }); i >= 0 {
			v.need(e.Origin, func() string { return fmt.Sprintf("%s, with method %s,", e, e.Methods[i]) }, NetworkWrite)
		} else {
			v.need(e.Origin, e.String, NetworkRead, NetworkWrite)
		}
	case TCP:
		v.need(e.Origin, speaking, NetworkWrite)
	case Postgres:
		v.need(e.Origin, speaking, DatabaseRead, DatabaseWrite)
	case Redis:
		v.need(e.Origin, speaking, CacheAccess)
	case NATS:
		v.need(e.Origin, speaking, QueuePublish)
	default:
		v.fault(e.Origin, "%s has the unknown protocol %q", e, e.Protocol)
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
			v.fault(listen.Origin, "network.listen takes ports from 1 to 65535")
		} else if e := granted.meeting(PortRange{listen.Port, listen.Port}); e != nil {
			v.fault(listen.Origin, "port %d is in network.listen, and %s (%s) leads it to the host's localhost; it can go only one way", listen.Port, e, e.Origin)
		}
	}
}

func (v *validation) checkSecrets() {
	if len(v.Secrets) == 0 {
		return
	}
	unique(v, "secret", v.Secrets, func(s Secret) (string, Origin) { return s.Name, s.Origin })
	rules, set := map[string]*Egress{}, map[string]Origin{}
	for i := range v.Egress {
		rules[v.Egress[i].Name] = &v.Egress[i]
	}
	for _, value := range v.Env.Set {
		set[value.Name] = value.Origin
	}
	for _, secret := range v.Secrets {
		v.checkSecretSource(secret)
		if at, twice := set[secret.Name]; twice {
			v.fault(at, "%s holds the placeholder of secret %[1]q (%s), so env.set cannot set it", secret.Name, secret.Origin)
		}
		for _, name := range secret.Egress {
			if rule := rules[name]; rule == nil {
				v.lack(secret.Origin, "secret %q names egress %q, which policy %q does not have; egress takes the names of rules, not hosts", secret.Name, name, v.Name)
			} else if rule.Protocol == TCP {
				v.fault(secret.Origin, "secret %q names %s, but the gate cannot add a secret to protocol \"tcp\"", secret.Name, rule)
			}
		}
	}
}

func (v *validation) checkSecretSource(secret Secret) {
	if !isVariableName(secret.Name) {
		v.fault(secret.Origin, "a secret's name is the variable that holds its placeholder, and %q cannot be one", secret.Name)
	}
	sources := 0
	if secret.Env != "" {
		if sources++; !isVariableName(secret.Env) || secret.Env[0] == '$' {
			v.fault(secret.Origin, "the env of secret %q is not a variable's name", secret.Name)
		}
	}
	if secret.File != "" {
		sources++
		v.checkLiteral("the file of a secret", secret.File, secret.Origin)
	}
	if len(secret.Command) > 0 && secret.Command[0] != "" {
		sources++
	}
	if sources == 0 {
		v.lack(secret.Origin, "secret %q needs a source: env, file or command", secret.Name)
	} else if sources > 1 {
		v.fault(secret.Origin, "secret %q has more than one source; keep one of env, file and command", secret.Name)
	}
}
