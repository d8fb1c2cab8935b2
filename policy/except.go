package policy

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// scopeSet has a bit for each [PathRule.Scope] that has except entries, and the bit neverLifted.
type scopeSet uint64

const (
	// neverLifted stands for the guards that no except entry applies to.
	neverLifted scopeSet = 1
	// maxExceptScopes is the number of the other bits.
	maxExceptScopes = 63
)

// exceptions is the automaton of a policy's except entries.
//
// It matches paths as they are written. Following links would let a workload plant one at an excepted
// name, and so lift the guards on its target in the next run. It starts afresh in the workspace and the
// home directory, so that the names of their parents lift nothing.
type exceptions struct {
	root   *node
	scopes map[int]scopeSet
}

func newExceptions(layout Layout, guards []Guard) exceptions {
	var e exceptions
	for i := range guards {
		if guards[i].Kind != PathExcept {
			continue
		}
		except := guards[i]
		if e.root == nil {
			e = exceptions{&node{}, map[int]scopeSet{}}
			e.addAnchor(layout.written(homeAnchor))
			e.addAnchor(layout.written(workspaceAnchor))
		}
		if _, known := e.scopes[except.Scope]; !known && len(e.scopes) < maxExceptScopes {
			e.scopes[except.Scope] = neverLifted << (1 + len(e.scopes))
		}
		_, globs := except.Fixed()
		for _, abs := range exceptStarts(layout, except, guards) {
			n := e.root.at(abs)
			for _, pattern := range globs {
				n = n.matching(pattern)
			}
			n.lifts = append(n.lifts, scopedGuard{&except, e.scopes[except.Scope]})
		}
	}
	return e
}

// all returns the scopes that have except entries.
func (e exceptions) all() scopeSet { return (1<<len(e.scopes) - 1) << 1 }

func (e exceptions) addAnchor(abs string) {
	n := e.root
	for name := range namesOf(abs) {
		n.aboveAnchor = true
		n = n.child(name)
	}
	n.anchor = true
}

// exceptStarts returns the directories from which the globs of an except entry are matched.
func exceptStarts(layout Layout, except Guard, guards []Guard) []string {
	fixed, _ := except.Fixed()
	if fixed == "" {
		return []string{"/", layout.written(homeAnchor), layout.written(workspaceAnchor)}
	}
	starts := []string{layout.written(fixed)}
	// The links in the literal part of a guard are pinned. An entry beneath that part moves with the guard.
	for _, guard := range guards {
		if dir, globs := guard.Fixed(); guard.liftable() && guard.Scope == except.Scope && dir != "" && len(globs) > 0 {
			if from := layout.written(dir); Within(starts[0], from) {
				starts = append(starts, path.Join(layout.Resolve(dir), starts[0][len(from):]))
			}
		}
	}
	return starts
}

func (g Guard) liftable() bool {
	return g.Why == "" && (g.Denies() || g.Kind == PathProtect)
}

// written returns the absolute path of p, following no link beneath its anchor.
func (l Layout) written(p Path) string {
	anchor, rest := p.split()
	return join(l.Resolve(Path(anchor)), rest)
}

// scopeOf returns the scope whose except entries may lift a guard at some of its paths, or neverLifted.
// It returns zero for a guard that is lifted everywhere. fixed is the part of its path before any glob.
func (e exceptions) scopeOf(layout Layout, guard *Guard, fixed Path, hasGlobs bool) scopeSet {
	scope := e.scopes[guard.Scope]
	if scope == 0 || guard.Why != "" {
		return neverLifted
	}
	if fixed == "" {
		return scope
	}
	written := layout.written(fixed)
	switch c := e.at(written); {
	case !hasGlobs && c.lifted&scope != 0, c.liftedBeneath()&scope != 0:
		return 0
	case !hasGlobs, layout.Resolve(fixed) != written && e.at(layout.Resolve(fixed)).lifted&scope != 0:
		// The target of a guarded link stays guarded in an excepted tree.
		return neverLifted
	}
	return scope
}

// exceptCursor is a position in [exceptions].
type exceptCursor struct {
	exact  *node
	states []*node
	// lifted has the scopes of the entries that match the path or a directory above it.
	lifted scopeSet
	// by has the first of those entries in each scope.
	by []*Guard
}

func (e exceptions) at(abs string) exceptCursor {
	var c exceptCursor
	if e.root == nil {
		return c
	}
	c.enterExact(e.root)
	for name := range namesOf(abs) {
		c = c.child(name)
	}
	return c
}

func (c exceptCursor) child(name string) exceptCursor {
	next := exceptCursor{states: c.states[:0], lifted: c.lifted, by: c.by}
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

func (c *exceptCursor) addStarred(n *node, name string) {
	if n.stars == nil {
		return
	}
	for _, i := range n.stars.candidates(make([]int, 0, 8), name) {
		if s := n.starred[i]; wildcard.Match(s.pattern, name) {
			c.add(s.node)
		}
	}
}

func (c *exceptCursor) add(n *node) {
	for ; n != nil && !slices.Contains(c.states, n); n = n.deep {
		c.states = appendShared(c.states, n)
		c.match(n)
	}
}

func (c *exceptCursor) match(n *node) {
	for _, except := range n.lifts {
		if except.scope&^c.lifted != 0 {
			c.lifted, c.by = c.lifted|except.scope, append(slices.Clip(c.by), except.Guard)
		}
	}
}

func (c *exceptCursor) enterExact(n *node) {
	if n.anchor {
		*c = exceptCursor{}
	}
	c.exact = n
	c.match(n)
	c.add(n.deep)
}

// liftedBeneath returns the scopes that are lifted at every path beneath this one. None is if the
// workspace or the home directory is beneath it.
func (c exceptCursor) liftedBeneath() scopeSet {
	if c.exact != nil && c.exact.aboveAnchor {
		return 0
	}
	return c.lifted
}
