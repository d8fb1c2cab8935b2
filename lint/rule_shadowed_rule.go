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
		Summary:  "A grant is already covered by a wider one.",
		Why:      "It looks like a restriction but is not one. Grants are additive, so a read path inside a write path is still writable.",
		Fix:      "Remove the entry, or narrow the wider one. To make a path read-only, use paths.protect.",
	},
	family: redundantFamily,
	check:  checkShadowedRule,
}

func checkShadowedRule(a *analysis) []violation {
	return slices.Concat(a.shadowedGrants(), a.shadowedHosts())
}

func shadowedBy(c cause, wider string, witness policy.Access) violation {
	return violation{cause: c, witness: witness, message: c.entry + " is already covered by " + wider}
}

// shadowedGrants compares paths as they are written, because the workspace is only assumed to be in
// the home directory. A preset's grants may change between versions, so they never count as
// covering another grant.
func (a *analysis) shadowedGrants() []violation {
	written := func(p policy.Path) string { return strings.TrimSuffix(string(p), "/") }
	at := make(map[string][]*hostGrant, len(a.grants))
	var own []*hostGrant
	for _, g := range a.grantsWith(policy.MayRead) {
		if !g.Origin.FromPreset() && !policy.Within(g.abs, "/dev") {
			own = append(own, g)
			at[written(g.Path)] = append(at[written(g.Path)], g)
		}
	}
	wider := func(g *hostGrant) *hostGrant {
		dir, abs := written(g.Path), g.abs
		for {
			// If two grants are equal, the second is reported.
			earlier := true
			for _, other := range at[dir] {
				earlier = earlier && other != g
				if other.Rights.Has(g.Rights) && (earlier || other.Rights != g.Rights) {
					return other
				}
			}
			cut := strings.LastIndexByte(dir, '/')
			if abs = path.Dir(abs); cut < 0 || !a.hasRight(abs, g.Rights) {
				return nil
			}
			dir = dir[:cut]
		}
	}
	var violations []violation
	for _, g := range own {
		if other := wider(g); other != nil {
			violations = append(violations, shadowedBy(g.cause(), other.Rule(), a.witness(policy.Read, g)))
		}
	}
	return violations
}

// covers reports whether one rule allows everything that another does, on a host that both name.
func (a *analysis) covers(wide, narrow *policy.Egress) bool {
	if wide == narrow {
		return true
	}
	unlimited := wide.Methods == nil && wide.Paths == nil && wide.Subjects == nil && !wide.Approve
	if !unlimited || wide.Protocol != narrow.Protocol || narrow.Approve || narrow.Private && !wide.Private {
		return false
	}
	return !slices.ContainsFunc(narrow.Ports, func(n policy.PortRange) bool {
		return !slices.ContainsFunc(wide.Ports, func(w policy.PortRange) bool { return w.Contains(n.First) && w.Contains(n.Last) })
	}) && len(a.secrets[narrow.Name]) == 0
}

func (a *analysis) shadowedHosts() []violation {
	at := make(map[policy.HostPattern][]int, len(a.egressHosts))
	for i, h := range a.egressHosts {
		if len(at[h.Pattern]) < 16 {
			at[h.Pattern] = append(at[h.Pattern], i)
		}
	}
	var violations []violation
	for i, h := range a.egressHosts {
		candidates := slices.Clip(at[h.Pattern])
		if _, isAddress := h.Pattern.Prefix(); !isAddress && h.host != policy.Localhost && h.Pattern != policy.AnyHost {
			for _, domain, more := strings.Cut(strings.TrimPrefix(string(h.Pattern), "*."), "."); more; _, domain, more = strings.Cut(domain, ".") {
				candidates = append(candidates, at[policy.HostPattern("*."+domain)]...)
			}
			candidates = append(candidates, at[policy.AnyHost]...)
		}
		for _, j := range candidates {
			other := a.egressHosts[j]
			if j == i || j > i && other.Pattern == h.Pattern && a.covers(h.rule, other.rule) || !a.covers(other.rule, h.rule) {
				continue
			}
			violations = append(violations, shadowedBy(h.cause(), other.cause().entry, h.connect(h.host)))
			break
		}
	}
	return violations
}
