package suggest

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// grantHost adds a new rule. A rule grants every combination of its hosts, ports and
// methods, so adding to an existing rule would grant more than this access.
func (d *draft) grantHost(a policy.Access) {
	if a.Verb == policy.Connect {
		d.addEgress(d.rule(a.Host, a.Port, protocolOf(a.Port)))
		return
	}
	rule := d.rule(a.Host, a.Port, policy.HTTP)
	if !a.Method.ReadOnly() && d.require(policy.NetworkWrite) {
		return
	}
	rule.Methods = []policy.Method{a.Method}
	if pattern, err := policy.ParseURLPattern(a.URLPath); err == nil {
		rule.Paths = []policy.URLPattern{pattern}
	}
	d.addEgress(rule)
}

// grantSubject adds the subject to the NATS rule for the server, or adds such a rule if the server has none.
func (d *draft) grantSubject(a policy.Access) {
	route := d.decider.Route(a.Host, a.Port)
	if len(route.Rules) == 0 {
		rule := d.rule(a.Host, a.Port, policy.NATS)
		rule.Subjects = []string{a.Name}
		d.addEgress(rule)
		return
	}
	// A host and port can have only one protocol.
	if route.Protocol != policy.NATS {
		return
	}
	onlyThisServer := func(e *policy.Egress) bool {
		return len(e.Hosts) == 1 && e.Hosts[0].Pattern == policy.HostPattern(a.Host) &&
			slices.Equal(e.Ports, []policy.PortRange{{First: a.Port, Last: a.Port}})
	}
	rule := route.Rules[max(slices.IndexFunc(route.Rules, onlyThisServer), 0)]
	if !d.add(fmt.Sprintf("the subjects of egress %q", rule.Name), a.Name) {
		return
	}
	if !onlyThisServer(rule) {
		d.edit.Caveats = append(d.edit.Caveats, fmt.Sprintf("that also allows the subject on every other host and port of %s", rule))
	}
	if slices.ContainsFunc(d.Egress, func(e policy.Egress) bool { return e.Origin == rule.Origin && e.Name != rule.Name }) {
		d.edit.Caveats = append(d.edit.Caveats, fmt.Sprintf("the dynamic block at %s generates other rules too; add the subject only for this one", rule.Origin))
	}
	d.Egress = slices.Clone(d.Egress)
	for i := range d.Egress {
		if e := &d.Egress[i]; e.Name == rule.Name && e.Origin == rule.Origin {
			e.Subjects = with(e.Subjects, a.Name)
		}
	}
}

// IsWebPort reports whether a port usually carries HTTP.
func IsWebPort(port uint16) bool { return slices.Contains([]uint16{80, 443, 8000, 8080, 8443}, port) }

// protocolOf assumes HTTP only on the usual ports. Elsewhere it chooses TCP, which carries any protocol.
func protocolOf(port uint16) policy.Protocol {
	if IsWebPort(port) {
		return policy.HTTP
	}
	return policy.TCP
}

func (d *draft) rule(host policy.Host, port uint16, protocol policy.Protocol) *policy.Egress {
	name := string(host)
	for n := 2; slices.ContainsFunc(d.Egress, func(e policy.Egress) bool { return e.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", host, n)
	}
	return &policy.Egress{
		Name:     name,
		Hosts:    []policy.HostRule{{Pattern: policy.HostPattern(host)}},
		Ports:    []policy.PortRange{{First: port, Last: port}},
		Protocol: protocol,
	}
}

// addEgress adds a rule, unless an earlier step added one and the access is still denied.
func (d *draft) addEgress(rule *policy.Egress) bool {
	if slices.ContainsFunc(d.edit.Steps, func(s Step) bool { return s.Egress != nil }) {
		return false
	}
	d.edit.Steps = append(d.edit.Steps, Step{Egress: rule})
	switch {
	case rule.Protocol == policy.TCP:
		d.require(policy.NetworkWrite)
	case rule.Protocol == policy.NATS:
		d.require(policy.QueuePublish)
	case !d.Has(policy.NetworkWrite):
		d.require(policy.NetworkRead)
	}
	d.Egress = with(d.Egress, *rule)
	return true
}

func (d *draft) grantSecret(a policy.Access) {
	i := slices.IndexFunc(d.Secrets, func(s policy.Secret) bool { return s.Name == a.Name })
	if i < 0 {
		return
	}
	// A rule with other hosts would send the secret to those too.
	rule := d.rule(a.Host, 443, policy.HTTP)
	if j := slices.IndexFunc(d.Egress, func(e policy.Egress) bool {
		return len(e.Hosts) == 1 && e.Hosts[0].Pattern == policy.HostPattern(a.Host) && e.Protocol != policy.TCP && !e.Empty()
	}); j >= 0 {
		rule = &d.Egress[j]
	} else if !d.addEgress(rule) {
		return
	}
	if d.add(fmt.Sprintf("the egress of secret %q", a.Name), rule.Name) {
		d.Secrets = slices.Clone(d.Secrets)
		d.Secrets[i].Egress = with(d.Secrets[i].Egress, rule.Name)
	}
}
