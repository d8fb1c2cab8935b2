package gaps

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Egress transforms a policy's egress rules, step by step, into rules that a target can
// express. Each step is compared with the one before. Only the first two steps remove
// anything, so everything that the final rules allow beyond the policy has a witness.
type Egress struct {
	// Policy has the rules after the steps so far. Only its network part is set.
	Policy   *policy.Policy
	recorder *Recorder
}

// Egress returns the rules as a target without an egress proxy enforces them: plain TCP,
// with no approvals. ownLoopback is true if the workload cannot reach the host's loopback.
func (rec *Recorder) Egress(ownLoopback bool) *Egress {
	p := rec.Policy
	e := &Egress{recorder: rec, Policy: &policy.Policy{
		Origin: p.Origin, NoSystem: true, Capabilities: p.Capabilities, Network: policy.Network{Deny: p.Network.Deny},
		Egress: slices.DeleteFunc(slices.Clone(p.Egress), func(rule policy.Egress) bool { return rule.Empty() }),
	}}
	if ownLoopback {
		e.Policy = e.edited(func(rule *policy.Egress) {
			rule.Hosts = slices.DeleteFunc(slices.Clone(rule.Hosts), func(host policy.HostRule) bool {
				local := host.Pattern == policy.HostPattern(policy.Localhost)
				if local {
					rec.LossIfAllowed(export.Localhost, "the workload's loopback is not the host's", host.Origin, connect(host.Pattern, rule))
				}
				return local
			})
		})
	}
	e.Widen(export.Approve, "there are no approvals, and another rule allows the same host and port", func(rule *policy.Egress) {
		if rule.Approve {
			rec.Loss(export.Approve, "there are no approvals, so the rule is left out", rule.Origin, "use "+rule.String()+" once approved")
			rule.Hosts = nil
		}
	})
	lifted := e.edited(func(rule *policy.Egress) { rule.Methods, rule.Paths = nil, nil })
	lifted.Capabilities = append(slices.Clip(p.Capabilities), policy.CapabilityRule{Name: policy.NetworkWrite})
	e.step(export.Requests, "only the egress proxy inspects HTTP requests", lifted)
	e.Widen(export.Protocols, "only the egress proxy checks a connection's protocol and server name", func(rule *policy.Egress) {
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

// Widen edits each rule, and records what the edit newly allows.
func (e *Egress) Widen(feature export.Feature, why string, edit func(*policy.Egress)) {
	e.step(feature, why, e.edited(edit))
}

func (e *Egress) step(feature export.Feature, why string, next *policy.Policy) {
	rec, comparison := e.recorder, policy.Compare(e.Policy, next, e.recorder.Layout)
	for _, change := range comparison.Gained {
		if change.Access == nil {
			rec.Gap(feature, why, change.Origin, change.Witness)
		} else if !rec.GapIfDenied(feature, why, change.Origin, *change.Access) {
			// The policy allows less traffic to the same host and port, through a rule
			// that was left out.
			rec.Gap(feature, why, change.Origin, change.Text)
		}
	}
	for _, reason := range comparison.Undecided {
		rec.Gap(feature, reason, policy.Origin{}, "reach more than is listed here")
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

// HasNames reports whether some rule grants a name, so that the workload needs DNS.
func (e *Egress) HasNames() bool {
	return slices.ContainsFunc(e.Policy.Egress, func(rule policy.Egress) bool {
		return slices.ContainsFunc(rule.Hosts, func(host policy.HostRule) bool { return IsName(host.Pattern) })
	})
}

// WidenNames is the step for a target that filters only addresses: a name becomes every
// address that it could resolve to.
func (e *Egress) WidenNames(why string) {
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

// DNSUnrestricted records that DNS lookups can exfiltrate data.
func (rec *Recorder) DNSUnrestricted() {
	rec.Gap(export.DNS, "a real resolver forwards every lookup, and a name can carry data", policy.Origin{}, "look up stolen-data.example.org")
}

// NetworkUnrestricted records that the workload can connect anywhere.
func (rec *Recorder) NetworkUnrestricted(why string) {
	// No rule can grant an address of 240.0.0.0/4.
	rec.GapIfDenied(export.Addresses, why, policy.Origin{}, Accesses("connect example.org:443", "connect 10.0.0.1:22", "connect 240.0.0.1:80")...)
	rec.GapIfDenied(export.Addresses, why, policy.Origin{}, Accesses("connect 169.254.169.254:80")...)
	rec.DNSUnrestricted()
}

// EgressDropped records a loss for every egress rule.
func (rec *Recorder) EgressDropped(why string) {
	for _, rule := range rec.Policy.Egress {
		for _, host := range rule.Hosts {
			feature := export.Addresses
			if host.Pattern == policy.HostPattern(policy.Localhost) {
				feature = export.Localhost
			}
			if !rule.Empty() {
				rec.Loss(feature, why, host.Origin, connect(host.Pattern, &rule).String())
			}
		}
	}
}

// ListenDropped records that network.listen publishes nothing.
func (rec *Recorder) ListenDropped(why string) {
	for _, rule := range rec.Policy.Network.Listen {
		rec.LossIfAllowed(export.Listen, why, rule.Origin, policy.Access{Verb: policy.Listen, Port: rule.Port})
	}
}

// connect returns an example connection that a rule's host pattern matches.
func connect(pattern policy.HostPattern, rule *policy.Egress) policy.Access {
	host := policy.Host(strings.Replace(string(pattern), "*", Example, 1))
	if prefix, ok := pattern.Prefix(); ok {
		host = policy.HostOf(prefix.Addr())
	}
	return policy.Access{Verb: policy.Connect, Host: host, Port: rule.Ports[0].First}
}
