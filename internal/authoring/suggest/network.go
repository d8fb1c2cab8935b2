package suggest

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// grantHost adds a rule of its own, since rules are judged whole: one more host,
// port or method in an existing rule would multiply with all that it has.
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

// protocolOf takes a port for HTTP only where that is the custom. TCP carries
// whatever the client speaks.
func protocolOf(port uint16) policy.Protocol {
	if slices.Contains([]uint16{80, 443, 8000, 8080, 8443}, port) {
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

// addEgress adds a rule, unless one has been added to no avail.
func (d *draft) addEgress(rule *policy.Egress) bool {
	if slices.ContainsFunc(d.edit.Steps, func(s Step) bool { return s.Egress != nil }) {
		return false
	}
	d.edit.Steps = append(d.edit.Steps, Step{Egress: rule})
	if rule.Protocol == policy.TCP {
		d.require(policy.NetworkWrite)
	} else if !d.Has(policy.NetworkWrite) {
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
	// A rule with other hosts would be sent the secret for those too.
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
