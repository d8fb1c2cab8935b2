package rules

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Brokered returns the writable regions whose changes must be decided or watched, and the writable
// regions inside those.
func (r *Rules) Brokered() map[*policy.Region]bool {
	brokered := map[*policy.Region]bool{}
	for _, region := range r.Tree.Regions() {
		if !holdsWritableFiles(region) {
			continue
		}
		inside := false
		for above := region.Parent; above != nil; above = above.Parent {
			inside = inside || brokered[above]
		}
		if inside || r.observed(region) || holdsGuard(r.At(region.Path), region) {
			brokered[region] = true
		}
	}
	return brokered
}

// InBrokered reports whether a region is one of the brokered ones. A region that adds nothing to its
// parent is no mount of its own, and so goes with its parent.
func InBrokered(brokered map[*policy.Region]bool, region *policy.Region) bool {
	for ; region != nil && !brokered[region]; region = region.Parent {
		if !holdsWritableFiles(region) {
			return false
		}
	}
	return region != nil
}

func holdsWritableFiles(region *policy.Region) bool {
	return region.Rights.Has(policy.MayWrite) && (region.Backing == policy.BackedByHost || region.Private())
}

// observed reports whether undo, the disk quota, an approve entry or git's rules need to see the
// changes in a writable region.
func (r *Rules) observed(region *policy.Region) bool {
	switch {
	case region.Backing == policy.BackedByState:
		return r.guards.BrokerState
	case region.Backing != policy.BackedByHost || !slices.ContainsFunc(region.Grants, func(g *policy.Grant) bool { return !g.System }):
		return false
	}
	return r.guards.BrokerWrites || slices.ContainsFunc(r.guards.Guards, func(guard policy.Guard) bool {
		if guard.Kind != policy.PathApprove {
			return false
		}
		fixed, _ := guard.Fixed()
		if fixed == "" {
			return true
		}
		abs := r.guards.Layout.Resolve(fixed)
		return policy.Within(abs, region.Path) || policy.Within(region.Path, abs)
	})
}

func holdsGuard(p Position, region *policy.Region) bool {
	if guard := p.Guard(); guard != nil {
		// The running policy is a file of the host's, which scratch does not show.
		return !region.Private() || !guard.Exact || guard.Kind != policy.PathProtect
	}
	if p.Region().Path != region.Path && slices.Contains(p.rules.Tree.Regions(), p.Region()) {
		return false
	}
	names, anywhere := p.Beneath()
	return anywhere || p.fixedBy() != "" && p.Path != region.Path && !region.Private() ||
		slices.ContainsFunc(names, func(name string) bool { return holdsGuard(p.Child(name), region) })
}
