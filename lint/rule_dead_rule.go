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
		Summary:  "A grant can never apply.",
		Why:      "The author expects an access that the sandbox denies, and such failures tend to be fixed with an overly broad rule.",
		Fix:      "Remove the entry, or the entry that cancels it.",
	},
	family: redundantFamily,
	check:  checkDeadRule,
}

func checkDeadRule(a *analysis) []violation {
	violations := slices.Concat(a.deadGrants(), a.deadPrivateDirs(), a.deadExcepts(), a.deadEgress(), a.deadNames())
	return slices.DeleteFunc(violations, func(v violation) bool { return v.origin.FromPreset() })
}

// reportIfDenied returns a violation if the access that an entry should allow is denied.
func (a *analysis) reportIfDenied(c cause, access policy.Access) []violation {
	decision := a.Decide(access)
	if decision.Effect != policy.Deny {
		return nil
	}
	return []violation{{cause: c, witness: access, message: c.entry + " never applies: " + decision.Reason}}
}

func (a *analysis) deadGrants() []violation {
	var violations []violation
	for i := range a.grants {
		g := &a.grants[i]
		verb := policy.Read
		if g.Rights.Has(policy.MayConnect) {
			verb = policy.ConnectUnix
		} else if g.Rights.Has(policy.MayWrite) {
			verb = policy.Write
		}
		if !a.hasRight(g.abs, rightFor(verb)) {
			violations = append(violations, a.reportIfDenied(g.cause(), a.fileAccess(verb, g.abs))...)
		}
	}
	return violations
}

// deadPrivateDirs finds the state and scratch entries in which nothing can be written.
func (a *analysis) deadPrivateDirs() []violation {
	var violations []violation
	for _, rule := range a.policy.Paths {
		if rule.Kind != policy.PathState && rule.Kind != policy.PathScratch {
			continue
		}
		if abs := a.layout.Resolve(rule.Path); a.Tree().At(abs).Guard() != nil {
			for _, v := range a.reportIfDenied(cause{rule.String(), rule.Origin}, a.fileAccess(policy.Write, abs)) {
				v.fix = "A guard applies in private directories too. Point the program at another path, usually with a variable in env.set, and list that."
				violations = append(violations, v)
			}
		}
	}
	return violations
}

// deadExcepts finds the except entries that have nothing to lift, and those whose path stays denied.
func (a *analysis) deadExcepts() []violation {
	liftable := map[int]bool{}
	for _, guard := range a.guards {
		liftable[guard.Scope] = liftable[guard.Scope] || isLiftable(guard)
	}
	var violations []violation
	for _, except := range a.excepts {
		c, abs := cause{except.Rule(), except.Origin}, a.layout.Resolve(except.Path)
		switch {
		case !except.Path.IsGlob() && a.Tree().At(abs).Guard().Denies():
			violations = append(violations, a.reportIfDenied(c, a.fileAccess(policy.Read, abs))...)
		case !liftable[except.Scope]:
			violations = append(violations, violation{cause: c, message: c.entry + " lifts nothing: neither its policy nor a preset that the policy names has a deny, blank or protect entry"})
		}
	}
	for i := range violations {
		violations[i].fix = "An except entry lifts neither a parent policy's entries nor one on a directory above it. Change that entry, or remove this one."
	}
	return violations
}

func (a *analysis) deadEgress() []violation {
	open := make(map[policy.HostRule]bool, len(a.egressHosts))
	for _, h := range a.egressHosts {
		open[h.HostRule] = true
	}
	var violations []violation
	for i := range a.policy.Egress {
		rule := &a.policy.Egress[i]
		if rule.Empty() {
			violations = append(violations, violation{cause: cause{rule.String(), rule.Origin}, message: rule.String() + " grants nothing: one of its lists is empty"})
			continue
		}
		for _, entry := range rule.Hosts {
			if open[entry] {
				continue
			}
			h := egressHost{rule: rule, HostRule: entry}
			v := violation{cause: h.cause(), message: h.cause().entry + " never applies: network.deny blocks it, or a pattern of this kind cannot grant those addresses"}
			if host, err := policy.ParseHost(string(entry.Pattern)); err == nil && !a.allows(h.connect(host)) {
				v = a.reportIfDenied(h.cause(), h.connect(host))[0]
			}
			violations = append(violations, v)
		}
	}
	return violations
}

func (a *analysis) deadNames() []violation {
	var violations []violation
	for _, program := range a.policy.Programs {
		// A bare name may be found in any directory on PATH, so only a path can be proved dead.
		if access := execAccess(program); access.Path != "" && !a.hasRight(a.layout.Resolve(access.Path), policy.MayExecute) {
			violations = append(violations, a.reportIfDenied(programCause(program), access)...)
		}
	}
	replaced := map[string]bool{}
	for _, secret := range a.policy.Secrets {
		replaced[secret.Name], replaced[secret.Env] = true, true
	}
	for _, set := range a.policy.Env.Set {
		replaced[set.Name] = true
	}
	for _, pass := range a.policy.Env.Pass {
		if replaced[pass.Pattern] {
			violations = append(violations, a.reportIfDenied(passCause(pass), envAccess(pass.Pattern))...)
		}
	}
	for _, allow := range a.policy.Syscalls.Allow {
		if !strings.HasPrefix(allow.Name, "@") {
			violations = append(violations, a.reportIfDenied(cause{fmt.Sprintf("syscalls.allow %q", allow.Name), allow.Origin}, syscallAccess(allow.Name))...)
		}
	}
	return violations
}
