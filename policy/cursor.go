package policy

import (
	"cmp"
	"slices"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// Cursor is a position in a [Tree]. It advances one name at a time, so a walk of a large
// directory matches each name only once.
//
// Deprecated: Cursor is an implementation detail of the runner. Use [Decider.Decide].
type Cursor struct {
	// exact is the node for this exact path, if the tree has one.
	exact *node
	// states are the nodes that the path has reached through globs. Other cursors may share the array.
	states []*node
	region *Region
	guard  *Guard
	// covers means that the guard also covers the root of the region.
	covers bool
	// sealed means that the guard denies a directory above the path, which hides what matches inside.
	sealed   bool
	approval *Guard
	except   exceptCursor
	git      gitCursor
}

// start returns the cursor at /.
func (t *Tree) start() Cursor {
	c := Cursor{except: t.excepts.at("/")}
	c.enterExact(t.root)
	return c
}

// At returns the cursor of an absolute path. It does not follow links.
func (t *Tree) At(abs string) Cursor {
	c, rest := t.nearestAnchor(abs)
	for name := range namesOf(rest) {
		c = c.Child(name)
	}
	return c
}

// nearestAnchor returns the cursor of a directory at or above a path, and the rest of the path.
func (t *Tree) nearestAnchor(abs string) (Cursor, string) {
	for i := range t.anchors {
		if a := &t.anchors[i]; Within(abs, a.abs) {
			return a.Cursor, abs[len(a.abs):]
		}
	}
	return t.start(), abs
}

// Child returns the cursor of a name in the directory.
func (c Cursor) Child(name string) Cursor {
	next := Cursor{
		states: c.states[:0], region: c.region, guard: c.guard, covers: c.covers, sealed: c.guard.Denies(),
		approval: c.approval, except: c.except.child(name), git: c.git.child(name),
	}
	for _, state := range c.states {
		if state.loops {
			next.add(state)
		}
		next.add(state.named[name])
		next.addStarred(state, name)
	}
	if c.exact != nil {
		next.addStarred(c.exact, name)
		if n := c.exact.named[name]; n != nil {
			next.enterExact(n)
		}
	}
	return next
}

func (c *Cursor) addStarred(n *node, name string) {
	if n.stars == nil {
		return
	}
	for _, i := range n.stars.candidates(make([]int, 0, 8), name) {
		if s := n.starred[i]; wildcard.Match(s.pattern, name) {
			c.add(s.node)
			if s.region != nil {
				c.enterRegion(s.region)
			}
		}
	}
}

func (c *Cursor) add(n *node) {
	if n == nil || slices.Contains(c.states, n) {
		return
	}
	c.states = appendShared(c.states, n)
	c.match(n)
	c.add(n.deep)
}

// appendShared appends a state without writing to the array. Most names leave the states as they are, so a
// cursor shares its parent's for as long as they agree.
func appendShared(states []*node, n *node) []*node {
	if count := len(states); count < cap(states) && states[:count+1][count] == n {
		return states[:count+1]
	}
	return append(slices.Clip(states), n)
}

// match applies the entries that end at a node.
func (c *Cursor) match(n *node) {
	if !c.sealed {
		c.guard = stronger(c.guard, n.guardUnless(c.except.lifted))
	}
	c.approval = cmp.Or(c.approval, n.approval)
}

// guardUnless returns the strongest guard that ends at the node, apart from those of the lifted scopes.
func (n *node) guardUnless(lifted scopeSet) *Guard {
	guard := n.guard
	for _, other := range n.liftable {
		if other.scope&lifted == 0 {
			guard = stronger(guard, other.Guard)
		}
	}
	return guard
}

func (c *Cursor) enterExact(n *node) {
	c.exact = n
	c.git.enter(n.git)
	c.match(n)
	c.add(n.deep)
	for _, state := range n.enter {
		c.add(state)
	}
	if n.region != nil {
		c.enterRegion(n.region)
	}
}

// enterRegion enters a region. A **/ guard applies only to the host's files. No glob
// applies in proc, devpts or cgroup, because they generate no inotify events.
func (c *Cursor) enterRegion(region *Region) {
	c.region, c.covers = region, c.guard != nil
	switch region.Backing {
	case BackedByHost:
	case BackedByProc, BackedByPts, BackedByCgroup:
		c.states = nil
	default:
		c.states = slices.DeleteFunc(slices.Clone(c.states), func(n *node) bool { return n.floating })
	}
}

// Region returns the region that contains the path.
func (c Cursor) Region() *Region { return c.region }

// Guard returns the strongest deny, blank or protect guard on the path or a directory above it, or nil.
// An except entry lifts the guards that match at or beneath its path, and not one on a directory above.
func (c Cursor) Guard() *Guard { return c.guard }

// Excepted reports whether an except entry covers the path. The path may still have a guard that the
// entry cannot lift.
func (c Cursor) Excepted() bool { return c.except.lifted != 0 }

// Approval returns the approve entry that covers the path, or nil.
func (c Cursor) Approval() *Guard { return c.approval }

// leadsToGuard reports whether a guard that is not lifted here passes through a node.
func (c Cursor) leadsToGuard(n *node) bool { return n.guards&^c.except.liftedBeneath() != 0 }

// Pinned reports whether this path is, or is a parent of, the path of a rule. Such a path
// may not be renamed or replaced.
func (c Cursor) Pinned() bool { return c.exact != nil && c.exact.pin != nil }

// blockedBy returns the guard or the paths.git entry that removes a right here, or nil.
func (c Cursor) blockedBy(right Rights) *Guard {
	switch {
	case c.guard.blocks(right):
		return c.guard
	case c.git.blocks(right) && c.region.Backing == BackedByHost:
		return c.git.entry
	}
	return nil
}

// asks reports whether using a right here needs approval. Changes to the sandbox's private files do not.
func (c Cursor) asks(right Rights) bool {
	return c.approval != nil && right&(MayWrite|MayDelete) != 0 && c.region.Backing == BackedByHost
}

// blocks reports whether a guard, git's rules or a pin removes a right here. The root of a mount is not
// pinned, since deleting it only empties it.
func (c Cursor) blocks(right Rights) bool {
	return c.blockedBy(right) != nil || right == MayDelete && c.Pinned() && (c.exact.region == nil || c.exact.region.redundant)
}

func (g *Guard) blocks(right Rights) bool {
	return g != nil && (g.Denies() || right == MayWrite || right == MayDelete)
}

// Beneath reports where deny, blank and protect guards may apply in this directory: at the returned names or, if
// anywhere is true, at any name, in which case the caller must list the directory.
func (c Cursor) Beneath() (names []string, anywhere bool) {
	nodes := c.states
	if c.exact != nil {
		nodes = append(slices.Clip(nodes), c.exact)
	}
	for _, n := range nodes {
		if n.loops && c.leadsToGuard(n) || slices.ContainsFunc(n.starred, func(s starredNode) bool { return c.leadsToGuard(s.node) }) {
			return nil, true
		}
		for name, child := range n.named {
			if c.leadsToGuard(child) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), false
}
