package policy

import "slices"

// LeadsToGuard reports whether the pattern of a guard passes through this name, other than by **.
// A symbolic link here would carry the guarded paths somewhere else.
func (c Cursor) LeadsToGuard() bool {
	if c.exact != nil && c.exact.pin != nil && c.exact.pin.guard != nil {
		return true
	}
	return slices.ContainsFunc(c.states, func(n *node) bool {
		return n.guards && !n.loops && (len(n.named) > 0 || len(n.starred) > 0 || n.deep != nil)
	})
}

// MovesFreelyTo reports whether a directory can be renamed from here to there whatever it contains:
// nothing in it can be protected, and the same names in it are denied in both places.
func (c Cursor) MovesFreelyTo(to Cursor) bool {
	for _, end := range [...]Cursor{c, to} {
		if end.guard != nil || end.exact != nil && end.exact.guards || slices.ContainsFunc(end.states, (*node).reachesProtect) {
			return false
		}
	}
	return len(c.states) == len(to.states) && !slices.ContainsFunc(c.states, func(n *node) bool { return !slices.Contains(to.states, n) })
}

func (n *node) reachesProtect() bool {
	if n.guard != nil && n.guard.Kind == PathProtect || n.deep != nil && n.deep.reachesProtect() {
		return true
	}
	for _, child := range n.named {
		if child.reachesProtect() {
			return true
		}
	}
	return slices.ContainsFunc(n.starred, func(s starredNode) bool { return s.reachesProtect() })
}
