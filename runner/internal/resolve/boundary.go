package resolve

import (
	"maps"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Boundary resolves a second policy on the same machine, for comparison with the plan's.
// The layout knows the links of both. The returned policy lacks the grants that an untrusted
// link would widen.
func (p *Plan) Boundary(limit *policy.Policy) (*policy.Policy, policy.Layout) {
	layout := p.Layout
	layout.Links = maps.Clone(layout.Links)
	var grants []resolvedGrant
	for _, grant := range expandSystemGlobs(limit.Grants()) {
		grants = append(grants, p.resolveGrant(grant))
		addLinks(layout, grants[len(grants)-1].at)
	}
	for _, guard := range limit.Guards() {
		addLinks(layout, p.resolveGuard(guard))
	}
	links := newLinkChecker(layout, policy.Arrange(layout, grantsOf(grants), limit.Guards()), grants)
	untrusted := map[policy.Path]bool{}
	for _, g := range grants {
		// A ./ grant whose target the boundary grants by name adds nothing, so it may stay.
		if !g.System && g.Backing == policy.BackedByHost && links.untrusted(g) && (!g.Path.InWorkspace() || !links.allowsTarget(g)) {
			untrusted[g.Path] = true
		}
	}
	trusted := *limit
	trusted.Paths = slices.DeleteFunc(slices.Clone(limit.Paths), func(rule policy.PathRule) bool {
		return untrusted[rule.Path] && (rule.Kind == policy.PathRead || rule.Kind == policy.PathWrite || rule.Kind == policy.PathExecute)
	})
	trusted.Network.Sockets = slices.DeleteFunc(slices.Clone(limit.Network.Sockets), func(s policy.SocketRule) bool { return untrusted[s.Path] })
	return &trusted, layout
}
