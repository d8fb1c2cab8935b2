package policy

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// Cursor is a place in a [Tree]. It moves one name at a time, so a walk of a
// large directory pays for each name once.
type Cursor struct {
	// exact is the node that spells this very path, if there is one.
	exact *node
	// states are the nodes that the path has reached through globs.
	states []*node
	region *Region
	guard  *Guard
	// covers says that the guard also takes in the top of the region.
	covers bool
}

// start is the cursor at /.
func (t *Tree) start() Cursor {
	c := Cursor{}
	c.land(t.root)
	return c
}

// At returns the cursor of an absolute path, and follows no link.
func (t *Tree) At(abs string) Cursor {
	c := t.start()
	for name := range namesOf(abs) {
		c = c.Child(name)
	}
	return c
}

// Child moves to a name in the directory.
func (c Cursor) Child(name string) Cursor {
	next := Cursor{region: c.region, guard: c.guard, covers: c.covers}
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
			next.land(n)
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
				c.arrive(s.region)
			}
		}
	}
}

func (c *Cursor) add(n *node) {
	if n == nil || slices.Contains(c.states, n) {
		return
	}
	c.states = append(c.states, n)
	c.guard = stronger(c.guard, n.guard)
	c.add(n.deep)
}

func (c *Cursor) land(n *node) {
	c.exact = n
	c.guard = stronger(c.guard, n.guard)
	c.add(n.deep)
	for _, state := range n.enter {
		c.add(state)
	}
	if n.region != nil {
		c.arrive(n.region)
	}
}

// arrive enters a region. A **/ guard holds in the host's files alone, and no glob
// holds in the kernel's own file systems, which report no changes.
func (c *Cursor) arrive(region *Region) {
	c.region, c.covers = region, c.guard != nil
	switch region.Backing {
	case BackedByHost:
	case BackedByProc, BackedByPts, BackedByCgroup:
		c.states = nil
	default:
		c.states = slices.DeleteFunc(slices.Clone(c.states), func(n *node) bool { return n.floating })
	}
}

// Region returns the region that the path lies in.
func (c Cursor) Region() *Region { return c.region }

// Guard returns the strongest guard on the path or a directory above it, or nil.
func (c Cursor) Guard() *Guard { return c.guard }

// Pinned reports whether a rule is spelt through this path, which therefore may
// not be renamed or replaced.
func (c Cursor) Pinned() bool { return c.exact != nil && c.exact.pin != nil }

// stops reports whether a guard or a pin takes a right away here. The top of a
// mount is not pinned, since to delete it is to empty it.
func (c Cursor) stops(right Rights) bool {
	return c.guard.stops(right) || right == MayDelete && c.Pinned() && (c.exact.region == nil || c.exact.region.redundant)
}

func (g *Guard) stops(right Rights) bool {
	return g != nil && (g.Kind == PathDeny || right == MayWrite || right == MayDelete)
}

// Beneath says where guards may apply in this directory: at the given names, and with
// anywhere at any name, so that the directory must be listed.
func (c Cursor) Beneath() (names []string, anywhere bool) {
	nodes := c.states
	if c.exact != nil {
		nodes = append(slices.Clip(nodes), c.exact)
	}
	for _, n := range nodes {
		if n.loops || slices.ContainsFunc(n.starred, func(s starredNode) bool { return s.guards }) {
			return nil, true
		}
		for name, child := range n.named {
			if child.guards {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), false
}
