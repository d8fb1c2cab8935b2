package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var shadowedRule = rule{
	Rule: Rule{
		Name:     "shadowed-rule",
		Severity: Low,
		Summary:  "Has a grant that a wider one already covers.",
		Why:      "It reads as a limit that is not there: grants add up, so a read inside a write is still writable.",
		Fix:      "Remove the entry, or narrow the wider one. To keep a path unchanged, use paths.protect.",
	},
	family: beingIdle,
	check:  checkShadowedRule,
}

func checkShadowedRule(r *reach) []fault { return slices.Concat(r.shadowedGrants(), r.shadowedHosts()) }

func shadowedBy(c cause, wider string, witness policy.Access) fault {
	return fault{cause: c, witness: witness, message: c.entry + " adds nothing to " + wider}
}

// shadowedGrants compares paths as they are written, since whether the workspace lies
// in the home directory is only an assumption. What a preset grants may change, so it
// shadows nothing.
func (r *reach) shadowedGrants() []fault {
	written := func(p policy.Path) string { return strings.TrimSuffix(string(p), "/") }
	at := make(map[string][]*hostGrant, len(r.grants))
	var own []*hostGrant
	for _, g := range r.granting(policy.MayRead) {
		if !g.Origin.FromPreset() && !policy.Within(g.abs, "/dev") {
			own = append(own, g)
			at[written(g.Path)] = append(at[written(g.Path)], g)
		}
	}
	wider := func(g *hostGrant) *hostGrant {
		directory, abs := written(g.Path), g.abs
		for {
			// Of two equal grants the first stands.
			earlier := true
			for _, other := range at[directory] {
				earlier = earlier && other != g
				if other.Rights.Has(g.Rights) && (earlier || other.Rights != g.Rights) {
					return other
				}
			}
			cut := strings.LastIndexByte(directory, '/')
			if abs = path.Dir(abs); cut < 0 || !r.holds(abs, g.Rights) {
				return nil
			}
			directory = directory[:cut]
		}
	}
	var faults []fault
	for _, g := range own {
		if other := wider(g); other != nil {
			faults = append(faults, shadowedBy(g.cause(), other.Rule(), r.witness(policy.Read, g)))
		}
	}
	return faults
}

// covers reports whether one rule allows all that another does, on a host that both name.
func (r *reach) covers(wide, narrow *policy.Egress) bool {
	if wide == narrow {
		return true
	}
	unlimited := wide.Methods == nil && wide.Paths == nil && wide.Subjects == nil && !wide.Approve
	if !unlimited || wide.Protocol != narrow.Protocol || narrow.Approve || narrow.Private && !wide.Private {
		return false
	}
	return !slices.ContainsFunc(narrow.Ports, func(n policy.PortRange) bool {
		return !slices.ContainsFunc(wide.Ports, func(w policy.PortRange) bool { return w.Contains(n.First) && w.Contains(n.Last) })
	}) && len(r.policy.SecretsOf(narrow)) == 0
}

func (r *reach) shadowedHosts() []fault {
	at := make(map[policy.HostPattern][]int, len(r.outlets))
	for i, o := range r.outlets {
		if len(at[o.Pattern]) < 16 {
			at[o.Pattern] = append(at[o.Pattern], i)
		}
	}
	var faults []fault
	for i, o := range r.outlets {
		candidates := slices.Clip(at[o.Pattern])
		if _, isAddress := o.Pattern.Prefix(); !isAddress && o.host != policy.Localhost && o.Pattern != policy.AnyHost {
			for _, domain, more := strings.Cut(strings.TrimPrefix(string(o.Pattern), "*."), "."); more; _, domain, more = strings.Cut(domain, ".") {
				candidates = append(candidates, at[policy.HostPattern("*."+domain)]...)
			}
			candidates = append(candidates, at[policy.AnyHost]...)
		}
		for _, j := range candidates {
			other := r.outlets[j]
			if j == i || j > i && other.Pattern == o.Pattern && r.covers(o.rule, other.rule) || !r.covers(other.rule, o.rule) {
				continue
			}
			faults = append(faults, shadowedBy(o.cause(), other.cause().entry, o.connect(o.host)))
			break
		}
	}
	return faults
}
