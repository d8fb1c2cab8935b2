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
// nothing in it can be protected or need approval, and the same names in it are denied in both places.
func (c Cursor) MovesFreelyTo(to Cursor) bool {
	for _, end := range [...]Cursor{c, to} {
		if end.guard != nil || end.approval != nil || end.exact != nil && (end.leadsToGuard(end.exact) || end.exact.approves) ||
			slices.ContainsFunc(end.states, func(n *node) bool { return n.approves || n.reachesProtect(end.except.liftedBeneath()) }) {
			return false
		}
	}
	if !slices.ContainsFunc(c.states, c.leadsToGuard) && !slices.ContainsFunc(to.states, to.leadsToGuard) {
		return true
	}
	return c.except.liftsAlike(to.except) && sameStates(c.states, to.states, c.leadsToGuard)
}

// sameStates reports whether two lists have the same states, of those that matter.
func sameStates(a, b []*node, matters func(*node) bool) bool {
	return !slices.ContainsFunc(a, func(n *node) bool { return matters(n) && !slices.Contains(b, n) }) &&
		!slices.ContainsFunc(b, func(n *node) bool { return matters(n) && !slices.Contains(a, n) })
}

func (n *node) reachesProtect(lifted scopeSet) bool {
	return n.guard != nil && n.guard.Kind == PathProtect ||
		slices.ContainsFunc(n.liftable, func(g scopedGuard) bool { return g.Kind == PathProtect && g.scope&lifted == 0 }) ||
		n.deep != nil && n.deep.reachesProtect(lifted) || n.anyChild(func(child *node) bool { return child.reachesProtect(lifted) })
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
