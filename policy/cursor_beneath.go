package policy

import "slices"

// LeadsToGuard reports whether the pattern of a guard passes through this name, other than by **.
// A symbolic link here would carry the guarded paths somewhere else.
func (c Cursor) LeadsToGuard() bool {
	if c.exact != nil && c.exact.pin != nil && c.exact.pin.guard != nil && c.exact.pin.guard.Kind != PathGit {
		return true
	}
	return slices.ContainsFunc(c.states, func(n *node) bool {
		return !n.loops && (n.deep != nil && c.leadsToGuard(n.deep) || n.anyChild(c.leadsToGuard))
	})
}

// MovesFreelyTo reports whether a directory can be renamed from here to there whatever it contains:
// in neither place can anything in it be guarded or need approval.
func (c Cursor) MovesFreelyTo(to Cursor) bool { return c.isOpenThroughout() && to.isOpenThroughout() }

func (c Cursor) isOpenThroughout() bool {
	restricts := func(n *node) bool { return n != nil && (n.approves || c.leadsToGuard(n)) }
	return c.guard == nil && c.approval == nil && !restricts(c.exact) && !slices.ContainsFunc(c.states, restricts)
}

// anyChild reports whether a node that one name leads to satisfies a test.
func (n *node) anyChild(test func(*node) bool) bool {
	for _, child := range n.named {
		if test(child) {
			return true
		}
	}
	return slices.ContainsFunc(n.starred, func(s starredNode) bool { return test(s.node) })
}
