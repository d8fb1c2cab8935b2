package ledger

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Egress is a policy's egress rules on their way to what a target can say. Each
// step is compared with the one before, and no step but the first two takes
// anything away, so whatever the last allows beyond the policy has a witness.
type Egress struct {
	// Policy holds the rules as they now stand, and nothing but the network.
	Policy *policy.Policy
	ledger *Ledger
}

// Egress returns the rules as a target without a gate sees them: plain TCP, with
// nobody to ask. ownLoopback says that the host's loopback is out of reach.
func (l *Ledger) Egress(ownLoopback bool) *Egress {
	p := l.Policy
	e := &Egress{ledger: l, Policy: &policy.Policy{
		Origin: p.Origin, NoSystem: true, Capabilities: p.Capabilities, Network: policy.Network{Deny: p.Network.Deny},
		Egress: slices.DeleteFunc(slices.Clone(p.Egress), func(rule policy.Egress) bool { return rule.Empty() }),
	}}
	if ownLoopback {
		e.Policy = e.edited(func(rule *policy.Egress) {
			rule.Hosts = slices.DeleteFunc(slices.Clone(rule.Hosts), func(host policy.HostRule) bool {
				local := host.Pattern == policy.HostPattern(policy.Localhost)
				if local {
					l.Refuses(export.Localhost, "the workload's loopback is not the host's", host.Origin, connect(host.Pattern, rule))
				}
				return local
			})
		})
	}
	e.Widen(export.Approve, "nobody is asked, and another rule opens the same place", func(rule *policy.Egress) {
		if rule.Approve {
			l.Loss(export.Approve, "nobody can be asked, so the rule is left out", rule.Origin, "use "+rule.String()+" once approved")
			rule.Hosts = nil
		}
	})
	lifted := e.edited(func(rule *policy.Egress) { rule.Methods, rule.Paths = nil, nil })
	lifted.Capabilities = append(slices.Clip(p.Capabilities), policy.CapabilityRule{Name: policy.NetworkWrite})
	e.step(export.Requests, "only the gate reads HTTP requests", lifted)
	e.Widen(export.Protocols, "only the gate checks what a connection speaks, and for which server", func(rule *policy.Egress) {
		rule.Protocol, rule.Subjects = policy.TCP, nil
	})
	return e
}

func (e *Egress) edited(edit func(*policy.Egress)) *policy.Policy {
	next := *e.Policy
	next.Egress = nil
	for _, rule := range e.Policy.Egress {
		if edit(&rule); !rule.Empty() {
			next.Egress = append(next.Egress, rule)
		}
	}
	return &next
}

// Widen edits each rule, and records what that opens.
func (e *Egress) Widen(feature export.Feature, why string, edit func(*policy.Egress)) {
	e.step(feature, why, e.edited(edit))
}

func (e *Egress) step(feature export.Feature, why string, next *policy.Policy) {
	l, comparison := e.ledger, policy.Compare(e.Policy, next, e.ledger.Layout)
	for _, change := range comparison.Gained {
		if change.Access == nil {
			l.Gap(feature, why, change.Origin, change.Witness)
		} else if !l.Allows(feature, why, change.Origin, *change.Access) {
			// The policy opens the place for less, by a rule that was left out.
			l.Gap(feature, why, change.Origin, change.Text)
		}
	}
	for _, doubt := range comparison.Undecided {
		l.Gap(feature, doubt, policy.Origin{}, "reach more than is listed here")
	}
	e.Policy = next
}

// Open reports whether any rule is left.
func (e *Egress) Open() bool { return len(e.Policy.Egress) > 0 }

// IsName reports whether a pattern can match a name other than localhost.
func IsName(pattern policy.HostPattern) bool {
	_, address := pattern.Prefix()
	return !address && pattern != policy.HostPattern(policy.Localhost)
}

// Named reports whether some rule grants a name, so that the workload needs DNS.
func (e *Egress) Named() bool {
	return slices.ContainsFunc(e.Policy.Egress, func(rule policy.Egress) bool {
		return slices.ContainsFunc(rule.Hosts, func(host policy.HostRule) bool { return IsName(host.Pattern) })
	})
}

// Nameless is the step for a target that sees only addresses: a name becomes every
// address that it might lead to.
func (e *Egress) Nameless(why string) {
	next := e.edited(func(rule *policy.Egress) {
		var hosts []policy.HostRule
		widened := false
		for _, host := range rule.Hosts {
			if !IsName(host.Pattern) {
				hosts = append(hosts, host)
			} else if !widened {
				hosts, widened = append(hosts, policy.HostRule{Pattern: policy.AnyHost, Origin: host.Origin}), true
			}
		}
		rule.Hosts = hosts
	})
	next.Network.Deny = slices.DeleteFunc(slices.Clone(next.Network.Deny), func(host policy.HostRule) bool {
		return IsName(host.Pattern) && host.Pattern != policy.AnyHost
	})
	e.step(export.Names, why, next)
}

// Lookups records that DNS carries data out.
func (l *Ledger) Lookups() {
	l.Gap(export.DNS, "a real resolver forwards every lookup, and a name can carry data", policy.Origin{}, "look up stolen-data.example.org")
}

// Unbounded records that the workload can connect anywhere.
func (l *Ledger) Unbounded(why string) {
	// No rule can grant an address of 240.0.0.0/4.
	l.Allows(export.Addresses, why, policy.Origin{}, Accesses("connect example.org:443", "connect 10.0.0.1:22", "connect 240.0.0.1:80")...)
	l.Allows(export.Addresses, why, policy.Origin{}, Accesses("connect 169.254.169.254:80")...)
	l.Lookups()
}

// Sealed records that no egress rule opens anything.
func (l *Ledger) Sealed(why string) {
	for _, rule := range l.Policy.Egress {
		for _, host := range rule.Hosts {
			feature := export.Addresses
			if host.Pattern == policy.HostPattern(policy.Localhost) {
				feature = export.Localhost
			}
			if !rule.Empty() {
				l.Loss(feature, why, host.Origin, connect(host.Pattern, &rule).String())
			}
		}
	}
}

// Unpublished records that network.listen publishes nothing.
func (l *Ledger) Unpublished(why string) {
	for _, rule := range l.Policy.Network.Listen {
		l.Refuses(export.Listen, why, rule.Origin, policy.Access{Verb: policy.Listen, Port: rule.Port})
	}
}

// connect returns a connection that a rule's entry spans.
func connect(pattern policy.HostPattern, rule *policy.Egress) policy.Access {
	host := policy.Host(strings.Replace(string(pattern), "*", Example, 1))
	if prefix, ok := pattern.Prefix(); ok {
		host = policy.HostOf(prefix.Addr())
	}
	return policy.Access{Verb: policy.Connect, Host: host, Port: rule.Ports[0].First}
}
