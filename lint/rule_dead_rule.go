package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var deadRule = rule{
	Rule: Rule{
		Name:     "dead-rule",
		Severity: Medium,
		Summary:  "Has a grant that can never apply.",
		Why:      "The author expects an access that the sandbox refuses, and the usual fix for the failure is a wider rule.",
		Fix:      "Remove the entry, or the one that cancels it.",
	},
	family: beingIdle,
	check:  checkDeadRule,
}

func checkDeadRule(r *reach) []fault {
	faults := slices.Concat(r.deadGrants(), r.deadEgress(), r.deadNames())
	return slices.DeleteFunc(faults, func(f fault) bool { return f.origin.FromPreset() })
}

// cancelled is the fault of an entry whose access is denied.
func (r *reach) cancelled(c cause, access policy.Access) []fault {
	decision := r.Decide(access)
	if decision.Effect != policy.Deny {
		return nil
	}
	return []fault{{cause: c, witness: access, message: c.entry + " never applies: " + decision.Reason}}
}

func (r *reach) deadGrants() []fault {
	var faults []fault
	for i := range r.grants {
		g := &r.grants[i]
		verb := policy.Read
		if g.Rights.Has(policy.MayConnect) {
			verb = policy.ConnectUnix
		} else if g.Rights.Has(policy.MayWrite) {
			verb = policy.Write
		}
		if !r.holds(g.abs, rightFor(verb)) {
			faults = append(faults, r.cancelled(g.cause(), r.fileAccess(verb, g.abs))...)
		}
	}
	return faults
}

func (r *reach) deadEgress() []fault {
	open := make(map[policy.HostRule]bool, len(r.outlets))
	for _, o := range r.outlets {
		open[o.HostRule] = true
	}
	var faults []fault
	for i := range r.policy.Egress {
		rule := &r.policy.Egress[i]
		if rule.Empty() {
			faults = append(faults, fault{cause: cause{rule.String(), rule.Origin}, message: rule.String() + " grants nothing: one of its lists is empty"})
			continue
		}
		for _, entry := range rule.Hosts {
			if open[entry] {
				continue
			}
			o := outlet{rule: rule, HostRule: entry}
			f := fault{cause: o.cause(), message: o.cause().entry + " never applies: network.deny covers it, or no rule of its kind may open those addresses"}
			if host, err := policy.ParseHost(string(entry.Pattern)); err == nil && !r.allows(o.connect(host)) {
				f = r.cancelled(o.cause(), o.connect(host))[0]
			}
			faults = append(faults, f)
		}
	}
	return faults
}

func (r *reach) deadNames() []fault {
	var faults []fault
	for _, program := range r.policy.Programs {
		// A bare name may be on any directory of PATH, so only a path can be ruled out.
		if access := execOf(program); access.Path != "" && !r.holds(r.layout.Resolve(access.Path), policy.MayExecute) {
			faults = append(faults, r.cancelled(programCause(program), access)...)
		}
	}
	replaced := map[string]bool{}
	for _, secret := range r.policy.Secrets {
		replaced[secret.Name], replaced[secret.Env] = true, true
	}
	for _, set := range r.policy.Env.Set {
		replaced[set.Name] = true
	}
	for _, pass := range r.policy.Env.Pass {
		if replaced[pass.Pattern] {
			faults = append(faults, r.cancelled(passCause(pass), readEnv(pass.Pattern))...)
		}
	}
	for _, allow := range r.policy.Syscalls.Allow {
		if !strings.HasPrefix(allow.Name, "@") {
			faults = append(faults, r.cancelled(cause{fmt.Sprintf("syscalls.allow %q", allow.Name), allow.Origin}, syscall(allow.Name))...)
		}
	}
	return faults
}
